// What the tests of the language share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <kiln/kiln.h>

#include <functional>
#include <string>
#include <vector>

namespace kiln::test {

using Numbers = std::vector<double>;

/// Expects `action` to throw an `Error` at `line` of `file` whose text holds `text`.
inline void expect_error(const std::function<void()>& action, const std::string& text, const char* file, int line) {
  try {
    action();
    ADD_FAILURE_AT(file, line) << "no error; expected: " << text;
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), ::testing::HasSubstr(text));
    EXPECT_EQ(error.where(), (SourceLine{file, line})) << error.what();
  }
}

/// The arguments of a small kernel of one block. X holds 0, 1, 2, ... and Y starts as -1.
struct Small {
  static constexpr int size = 8;

  Tensor x = input("X", i32, {size});
  Tensor y = inout("Y", f64, {size});
};

inline Kernel small_kernel(const std::function<void(Tensor, Tensor)>& body) {
  return kernel("small", [&] {
    const Small arguments;
    grid({1}, 64);
    body(arguments.x, arguments.y);
  });
}

/// Y after running the body.
inline Numbers run_small(const std::function<void(Tensor, Tensor)>& body, const Device& device = Device::reference()) {
  const Array x = device.array_of(i32, {Small::size}, Numbers{0, 1, 2, 3, 4, 5, 6, 7});
  const Array y = device.array_of(f64, {Small::size}, Numbers(Small::size, -1));
  device.compile(small_kernel(body))(x, y);
  return y.values();
}

}  // namespace kiln::test

/// The statements, with tensors X and Y, are refused while tracing, at this line.
#define EXPECT_REFUSED(text, ...)                                                                                      \
  ::kiln::test::expect_error(                                                                                          \
      [&] { ::kiln::test::small_kernel([&]([[maybe_unused]] Tensor X, [[maybe_unused]] Tensor Y) { __VA_ARGS__; }); }, \
      text, __FILE__, __LINE__)

/// They trace, but the reference interpreter reports them, at this line.
#define EXPECT_REPORTED(text, ...)                                                                \
  {                                                                                               \
    const auto body = [&]([[maybe_unused]] Tensor X, [[maybe_unused]] Tensor Y) { __VA_ARGS__; }; \
    EXPECT_NO_THROW(::kiln::test::small_kernel(body));                                            \
    ::kiln::test::expect_error([&] { ::kiln::test::run_small(body); }, text, __FILE__, __LINE__); \
  }
