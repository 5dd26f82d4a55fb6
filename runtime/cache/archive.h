// Turns structs into the bytes of a cache entry and back. Only the build that wrote them can read them.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

/// Makes a struct storable. It names every field in order, and stops compiling when the struct gains one.
#define KILN_ARCHIVE_FIELDS(Type, ...)                                       \
  template <class Archive>                                                   \
  void visit_fields(Archive& archive, std::type_identity_t<Type>& visited) { \
    auto& [__VA_ARGS__] = visited;                                           \
    archive(__VA_ARGS__);                                                    \
  }

namespace kiln::runtime {

template <bool Reading>
class Archive {
 public:
  explicit Archive(std::string bytes = {}) : bytes_(std::move(bytes)) {}

  template <class... Fields>
  void operator()(Fields&... fields) {
    (field(fields), ...);
  }
  std::string& bytes() { return bytes_; }
  bool read_exactly() const { return !short_ && at_ == bytes_.size(); }

 private:
  template <class Field>
  void field(Field& value) {
    if constexpr (std::is_scalar_v<Field>) {
      raw(&value, sizeof value);
    } else if constexpr (requires { value.resize(0); }) {
      std::uint64_t count = value.size();
      field(count);
      if constexpr (Reading) {
        short_ = short_ || count > bytes_.size() - at_;
        value.resize(short_ ? 0 : count);
      }
      if constexpr (std::is_same_v<Field, std::string>) {
        raw(value.data(), value.size());
      } else {
        for (auto& element : value) field(element);
      }
    } else {
      visit_fields(*this, value);
    }
  }

  void raw(void* data, std::size_t size) {
    if constexpr (Reading) {
      short_ = short_ || size > bytes_.size() - at_;
      if (short_) return;
      std::memcpy(data, bytes_.data() + at_, size);
      at_ += size;
    } else {
      bytes_.append(static_cast<const char*>(data), size);
    }
  }

  std::string bytes_;
  std::size_t at_ = 0;
  bool short_ = false;
};

template <class Object>
std::string to_bytes(const Object& object) {
  Archive<false> archive;
  archive(const_cast<Object&>(object));
  return std::move(archive.bytes());
}

template <class Object>
std::optional<Object> from_bytes(std::optional<std::string> bytes) {
  if (!bytes) return std::nullopt;
  Archive<true> archive(std::move(*bytes));
  Object object;
  archive(object);
  if (!archive.read_exactly()) return std::nullopt;
  return object;
}

}  // namespace kiln::runtime
