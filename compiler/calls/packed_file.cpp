// Files of packed weights: the line "kiln-weights FORMAT DIGEST", and then the bytes, whose SHA-256 that is.
#include <fmt/format.h>
#include <kiln/ops/packed.h>

#include <cerrno>
#include <fstream>
#include <sstream>
#include <system_error>

#include "runtime/support/digest.h"
#include "runtime/support/system.h"

namespace kiln::ops {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view magic = "kiln-weights";

std::string header_of(const PackedFormat& format, std::string_view bytes) {
  return fmt::format("{} {} {}\n", magic, format.str(), runtime::sha256(bytes));
}

Error refusal(const fs::path& file, std::string_view why) {
  return {{}, fmt::format("cannot load packed weights from '{}': {}", file.string(), why)};
}

}  // namespace

PackedFormat PackedFormat::of_file(const fs::path& file) {
  constexpr int longest_header = 256;
  std::string start(longest_header, '\0'), first, second;
  std::ifstream stream;
  if (fs::is_regular_file(file)) stream.open(file, std::ios::binary);
  if (!stream.is_open()) throw refusal(file, "it is no file that can be read");
  stream.read(start.data(), longest_header);
  std::istringstream(start) >> first >> second;
  if (first != magic) throw refusal(file, fmt::format("it does not start with '{}'", magic));
  const PackedFormat format = parse(second);
  const std::uintmax_t size = header_of(format, "").size() + format.bytes();
  if (fs::file_size(file) != size)
    throw refusal(file, fmt::format("it has {} bytes, but needs {}, so it was cut short or saved as text",
                                    fs::file_size(file), size));
  return format;
}

void PackedWeights::save(const fs::path& file, Stream stream) const {
  const std::vector<std::byte> bytes = Device::of(bytes_).read(bytes_, stream);
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (!runtime::replace_file(file, header_of(format_, text).append(text)))
    throw Error({}, fmt::format("cannot write '{}': {}", file.string(), std::generic_category().message(errno)));
}

void PackedWeights::fill_from(const fs::path& file, Stream stream) const {
  if (const PackedFormat stored = PackedFormat::of_file(file); stored != format_)
    throw refusal(file, fmt::format("it has the format {}, not {}", stored.str(), format_.str()));
  const std::string whole = runtime::read_file(file).value_or("");
  const std::string_view bytes = std::string_view(whole).substr(whole.find('\n') + 1);
  if (!whole.starts_with(header_of(format_, bytes))) throw refusal(file, "it is damaged, since its digest differs");
  Device::of(bytes_).write(bytes_, std::as_bytes(std::span(bytes)), stream);
}

PackedWeights PackedWeights::load(const fs::path& file, const Device& device) {
  const PackedWeights weights(PackedFormat::of_file(file), device);
  weights.fill_from(file);
  return weights;
}

}  // namespace kiln::ops
