// The kernel configurations behind the operators, each describing the operands that it takes.
#pragma once

#include <kiln/ops/by_name.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::ops {

/// What one configuration demands of one operand.
struct OperandSpec {
  enum class Role : std::uint8_t {
    input,
    output,
    scales,
    sparse_values,
    sparse_meta,
    group_ends,
    pages,
    lengths,
    starts,
    packed_weights
  };

  /// How an operand's elements are scaled.
  struct Scaling {
    std::string mode;
    DType type = f32;
    bool swizzled = false;
  };

  std::string name;
  DType type = f32;
  /// The extents in one small call that the configuration supports. Other extents work too, at this rank.
  Sizes sample;
  Role role = Role::input;
  /// The axis whose stride is 1, as in `OperandFacts`.
  int unit_axis = OperandFacts::last_axis;
  /// A power of two up to 16 that divides the address and, in bytes, every other stride.
  int alignment = 16;
  std::optional<Scaling> scaling;
  /// Whether it is a list. The first axis of `sample` then counts the members, and `unit_axis` counts that axis too.
  bool is_list = false;

  /// The demands on the layout. Rows must be whole if those of `sample` are and the alignment is 16.
  OperandFacts facts() const;
};

/// One way to run an operator.
struct Description {
  std::vector<OperandSpec> operands;
  /// The options of the sample call, such as `mode`.
  Params keywords;
  /// The choices, as `CallOptions::params` takes them.
  Params params;
};

namespace detail {
class Entry;
}

/// An entry of the catalogue: a description, and the fixed kernels that stand behind it on one device. It is a cheap
/// handle that lasts until the process ends, and threads may share it.
class Configuration {
 public:
  explicit Configuration(detail::Entry& entry) : entry_(&entry) {}

  /// Spells out the description, so no two of a device's entries have the same.
  const std::string& name() const;
  const std::string& operator_name() const;
  const Description& description() const;
  const Device& device() const;

  /// Why it would refuse these arguments, or nothing if it would not. Compiles nothing.
  std::string why_not(const Arguments& arguments) const;
  bool supports(const Arguments& arguments) const { return why_not(arguments).empty(); }
  /// Its kernels, in the order of their launches. No arguments make it compile others.
  std::vector<Compiled> compile() const;
  /// Throws an `Error` with the text of `why_not`, before anything is written, for arguments that it does not support.
  void run(const Arguments& arguments, const CallOptions& options = {}) const;

  /// For Kiln's own tools.
  detail::Entry& entry() const { return *entry_; }

 private:
  detail::Entry* entry_;
};

/// The configurations of one operator, or of all. `Device::emulator({.arch = "sm_80"})` stands for a target.
std::vector<Configuration> catalogue(const Device& device, std::string_view operator_name = {});
/// Those that support `arguments`.
std::vector<Configuration> catalogue(const Device& device, std::string_view operator_name, const Arguments& arguments);
/// Throws `Error` if the device has none of that name.
const Configuration& find_configuration(const Device& device, std::string_view name);

}  // namespace kiln::ops
