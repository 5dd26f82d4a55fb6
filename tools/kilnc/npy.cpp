// Reads and writes .npy files: a magic string, a version, a Python dictionary, then the elements.
#include "tools/kilnc/npy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <kiln/error.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <optional>
#include <utility>

namespace kiln::kilnc {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t max_rank = 64;

[[noreturn]] void refuse(std::string_view origin, std::string_view why) {
  throw Error(fmt::format("{}: {}", origin, why));
}

struct Header {
  NpyType type;
  bool big_endian = false, fortran_order = false;
  std::vector<std::int64_t> shape;
};

/// Parses the dictionary, such as `{'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }`.
class HeaderParser {
 public:
  HeaderParser(std::string_view text, std::string_view origin) : rest_(text), origin_(origin) {}

  Header parse() {
    std::optional<std::string_view> description;
    std::optional<bool> fortran_order;
    std::optional<std::vector<std::int64_t>> shape;
    items("{", "}", [&] {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        if (take("[")) refuse(origin_, "it holds records, but a tensor's elements are plain numbers");
        description = quoted();
      } else if (key == "fortran_order") {
        fortran_order = take("True");
        if (!*fortran_order) expect("False");
      } else if (key == "shape") {
        shape.emplace();
        items("(", ")", [&] { shape->push_back(extent()); });
      } else {
        damaged("descr, fortran_order or shape");
      }
    });
    if (!description || !fortran_order || !shape) damaged("descr, fortran_order and shape");
    if (shape->size() > max_rank) damaged("fewer axes");
    return {element_type(*description), description->starts_with('>'), *fortran_order, std::move(*shape)};
  }

 private:
  [[noreturn]] void damaged(std::string_view wanted) const {
    refuse(origin_, fmt::format("its .npy header is damaged: expected {}", wanted));
  }

  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) damaged(token);
  }

  template <class Item>
  void items(std::string_view open, std::string_view close, const Item& item) {
    expect(open);
    while (!take(close)) {
      item();
      if (!take(",")) return expect(close);
    }
  }

  std::string_view quoted() {
    const char quote = take("'") ? '\'' : take("\"") ? '"' : '\0';
    const std::size_t end = quote ? rest_.find(quote) : std::string_view::npos;
    if (end == std::string_view::npos) damaged("a string");
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
  }

  std::int64_t extent() {
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc{} || value < 0) damaged("an extent");
    rest_.remove_prefix(end - rest_.data());
    take("L");  // Python 2 wrote these
    return value;
  }

  NpyType element_type(std::string_view text) const {
    std::string_view code = text;
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    if (code.size() != 2 || code.find_first_of("fiubV") != 0 || code.find_last_of("1248") != 1) {
      refuse(origin_,
             fmt::format("its elements are {:?}, but only booleans, integers and floats of up to 64 bits can be read",
                         text.substr(0, 20)));
    }
    return {code[0], code[1] - '0'};
  }

  std::string_view rest_, origin_;
};

/// Cuts `count` bytes from the front of `file`.
std::string_view cut(std::string_view& file, std::size_t count, std::string_view origin) {
  if (file.size() < count) refuse(origin, "the file ends within its .npy header");
  return std::exchange(file, file.substr(count)).substr(0, count);
}

/// Nothing if it passes 2^64.
std::optional<std::size_t> data_bytes(const Header& header) {
  if (std::ranges::count(header.shape, 0)) return 0;
  std::size_t total = header.type.bytes;
  for (const std::int64_t extent : header.shape) {
    if (__builtin_mul_overflow(total, extent, &total)) return std::nullopt;
  }
  return total;
}

std::string from_fortran_order(std::string_view data, const std::vector<std::int64_t>& shape, std::size_t item) {
  std::vector<std::size_t> strides, index(shape.size());
  for (std::size_t stride = item; const std::int64_t extent : shape) {
    strides.push_back(std::exchange(stride, stride * extent));
  }
  std::string ordered;
  ordered.reserve(data.size());
  for (std::size_t source = 0; ordered.size() < data.size();) {
    ordered += data.substr(source, item);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      source += strides[axis];
      if (std::cmp_less(++index[axis], shape[axis])) break;
      source -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return ordered;
}

}  // namespace

NpyType NpyType::of(DType type) {
  const int bytes = (bit_width(type) + 7) / 8;
  if (type == boolean) return {'b', bytes};
  if (type == f16 || type == f32 || type == f64) return {'f', bytes};
  return {is_signed_integer(type) && type != i4 ? 'i' : 'u', bytes};
}

std::string NpyType::name() const {
  if (kind == 'b') return "bool";
  return fmt::format("{}{}", kind == 'f' ? "float" : kind == 'i' ? "int" : kind == 'u' ? "uint" : "void", bytes * 8);
}

NpyArray parse_npy(std::string_view file, std::string_view origin) {
  if (file.starts_with("PK")) refuse(origin, "this is an .npz archive; write each array with numpy.save");
  if (!file.starts_with(magic)) refuse(origin, "this is not an .npy file; write it with numpy.save");
  const int version = static_cast<unsigned char>(cut(file, magic.size() + 2, origin)[magic.size()]);
  if (version < 1 || version > 3) {
    refuse(origin, fmt::format("its .npy format is version {}, but only 1 to 3 can be read", version));
  }
  std::size_t length = 0;
  for (int shift = 0; const unsigned char byte : cut(file, version == 1 ? 2 : 4, origin)) {
    length |= std::size_t{byte} << std::exchange(shift, shift + 8);
  }
  const Header header = HeaderParser(cut(file, length, origin), origin).parse();

  const std::optional<std::size_t> size = data_bytes(header);
  if (!size || *size > file.size()) {
    refuse(origin, fmt::format("the file is cut short: its {} bytes of data are too few for {} of shape ({})",
                               file.size(), header.type.name(), fmt::join(header.shape, ", ")));
  }
  const std::string_view stored = file.substr(0, *size);
  const int item = header.type.bytes;
  std::string data = header.fortran_order ? from_fortran_order(stored, header.shape, item) : std::string(stored);
  if (header.big_endian) {
    for (auto element = data.begin(); element != data.end(); element += item) std::reverse(element, element + item);
  }
  return {header.type, header.shape, std::move(data)};
}

std::string format_npy(const NpyArray& array) {
  std::string header =
      fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}{}), }}", array.type.bytes == 1 ? '|' : '<',
                  array.type.kind, array.type.bytes, fmt::join(array.shape, ", "), array.shape.size() == 1 ? "," : "");
  // Padding and a newline bring the data to a multiple of 64 bytes.
  header.append(63 - (magic.size() + 4 + header.size()) % 64, ' ') += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  return std::string(magic) + version_and_length + header + array.data;
}

}  // namespace kiln::kilnc
