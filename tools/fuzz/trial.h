// Runs a generated program and judges the outcome.
#pragma once

#include <kiln/device.h>

#include <string>

#include "tools/fuzz/program.h"

namespace kiln::fuzz {

/// Begins the outcome of a program that is too large for its target, which is no fault.
inline constexpr std::string_view too_large = "too large";

/// Runs `program` on `device` and on the reference, with the same seeded data. Gives what is wrong, or nothing. Every
/// byte of each written argument's allocation is compared, the gaps between its rows too.
std::string compare_with_reference(const Program& program, const Device& device);

/// Damages the stored form of `program` many times, loads each result, and compiles those that load. Gives what is
/// wrong, or nothing: an `Error` is a right answer, and an `InternalError` is not. Each text goes to `before` first.
std::string damage_stored_form(const Program& program, std::uint64_t seed, const std::string& arch,
                               const std::function<void(const std::string&)>& before);

/// Comment lines with the value or the strides of each argument.
std::string describe_arguments(const Program& program);

}  // namespace kiln::fuzz
