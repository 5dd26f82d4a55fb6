// A kernel's parameters in a form that costs no allocation, for the path of each call.
#pragma once

#include <kiln/params.h>
#include <kiln/schedule.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace kiln::ops {

/// `name` is a literal.
struct Setting {
  enum class Kind : std::uint8_t { number, truth, type };

  Setting() = default;
  Setting(std::string_view name, int value) : name(name), value(value) {}
  Setting(std::string_view name, bool value) : name(name), value(value ? 1 : 0), kind(Kind::truth) {}
  Setting(std::string_view name, DType value) : name(name), value(static_cast<int>(value)), kind(Kind::type) {}

  Param param() const;
  bool operator==(const Setting&) const = default;

  std::string_view name;
  int value = 0;
  Kind kind = Kind::number;
};

class Settings {
 public:
  Settings() = default;
  Settings(std::initializer_list<Setting> settings);

  void add(Setting setting);
  /// The value, with 1 for true. It must be there.
  int operator[](std::string_view name) const { return items_[place(name)].value; }
  bool has(std::string_view name) const;
  /// Removes one and gives its value: for a choice that the host acts on or passes at run time.
  int take(std::string_view name);
  /// Removes those that say how the blocks of a product are placed, and not what one does. Its grid runs along N first.
  Schedule take_schedule();
  /// Replaces values, and leaves to the compiler a placement that `params` does not give again, since it was chosen for
  /// other tiles. Throws `Error` for an unknown name or a value of the wrong type; `origin` says whose they are.
  void override_with(const Params& params, std::string_view origin);
  Params params() const;

  const Setting* begin() const { return items_.data(); }
  const Setting* end() const { return items_.data() + size_; }
  std::size_t hash() const;
  bool operator==(const Settings& other) const;
  friend Settings operator+(Settings left, const Settings& right);

 private:
  int place(std::string_view name) const;

  std::array<Setting, 32> items_;
  int size_ = 0;
};

}  // namespace kiln::ops
