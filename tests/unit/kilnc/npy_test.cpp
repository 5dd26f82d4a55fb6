// The .npy reader on damaged files. tests/tools/test_kilnc_run.py feeds it what NumPy itself writes.
#include "tools/kilnc/npy.h"

#include <gmock/gmock.h>
#include <kiln/error.h>

#include <random>

namespace kiln::kilnc {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

std::string file_of(const std::string& header, const std::string& data, char version = 1) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return std::string("\x93NUMPY") + version + '\0' + length + header + data;
}

std::string header_of(const std::string& type, const std::string& shape, const std::string& fortran = "False") {
  return "{'descr': " + type + ", 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n";
}

TEST(Npy, ReordersFortranBigEndianData) {
  const NpyArray array = parse_npy(file_of(header_of("'>i2'", "(2, 3)", "True"), "AaDdBbEeCcFf", 3), "x");
  EXPECT_EQ(array.type.name(), "int16");
  EXPECT_THAT(array.shape, ElementsAre(2, 3));
  EXPECT_EQ(array.data, "aAbBcCdDeEfF");
}

TEST(Npy, TakesOtherWritersSpelling) {
  const NpyArray array = parse_npy(file_of(R"({"shape":(1L,2L),"fortran_order":False,"descr":"u1"})", "ab"), "x");
  EXPECT_THAT(array.shape, ElementsAre(1, 2));
  EXPECT_EQ(array.data, "ab");
}

TEST(Npy, SaysWhatIsWrong) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "not an .npy file"},
      {"PK\3\4", ".npz archive"},
      {"\x93NUMPY\1", "ends within"},
      {file_of("", "", 4), "version 4"},
      {file_of("{'descr': '<f4'}", ""), "descr, fortran_order and shape"},
      {file_of(header_of("[('a', '<f4')]", "()"), "1234"), "records"},
      {file_of(header_of("'<c8'", "()"), "12345678"), "\"<c8\""},
      {file_of(header_of("'<f4'", "(-1,)"), ""), "an extent"},
      {file_of(header_of("'<f4'", "(2,)"), "1234567"), "7 bytes of data are too few for float32 of shape (2)"},
      {file_of(header_of("'<f4'", "(4294967296, 4294967296)"), ""), "cut short"},
  };
  for (const auto& [file, message] : cases) {
    EXPECT_THAT([&file = file] { parse_npy(file, "x.npy"); }, ThrowsMessage<Error>(HasSubstr(message)));
  }
}

TEST(Npy, MutatedFilesAreRefusedOrConsistent) {
  const std::string data(96, 'x');
  const std::string seeds[] = {file_of(header_of("'<f4'", "(2, 3, 4)"), data),
                               file_of(header_of("'>i8'", "(3, 1, 4)", "True"), data, 2),
                               file_of(header_of("'|b1'", "()", "True"), data, 3)};
  const std::string words[] = {"0", "9", "-", ",", "(", ")", "'", "1, ", "0, ", "True", "4611686018427387904"};
  std::mt19937 random(1);
  int read = 0, refused = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    std::string file = seeds[random() % std::size(seeds)];
    for (unsigned edits = 1 + random() % 3; edits > 0 && !file.empty(); --edits) {
      const std::size_t place = random() % file.size();
      const std::string& word = words[random() % std::size(words)];
      switch (random() % 4) {
        case 0: file[place] = static_cast<char>(random()); break;
        case 1: file.resize(place); break;
        case 2: file.replace(place, word.size(), word); break;
        default:  // keeps the header's length true
          file.insert(place, word);
          if (file.size() > 8) file[8] = static_cast<char>(file[8] + word.size());
      }
    }
    try {
      const NpyArray array = parse_npy(file, "x.npy");
      std::size_t bytes = array.type.bytes;
      for (const std::int64_t extent : array.shape) bytes *= extent;
      ASSERT_EQ(array.data.size(), bytes) << "trial " << trial;
      const NpyArray again = parse_npy(format_npy(array), "again.npy");
      ASSERT_TRUE(again.type == array.type && again.shape == array.shape && again.data == array.data) << trial;
      ++read;
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), StartsWith("x.npy: ")) << "trial " << trial;
      ++refused;
    }
  }
  EXPECT_GT(read, 500);
  EXPECT_GT(refused, 500);
}

}  // namespace
}  // namespace kiln::kilnc
