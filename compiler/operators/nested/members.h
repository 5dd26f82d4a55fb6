// The members of `nested_bmm`. No launch sees them as arguments, so all that a launch would check is checked here.
#pragma once

#include <kiln/ops/nested.h>

#include <vector>

namespace kiln::ops {

struct Member {
  TensorView a, b, out;
};

/// Checks counts, types, shapes, addresses, that all lie in one place, and that no output shares an element with
/// another matrix. Throws an `Error` that names the member.
std::vector<Member> checked_members(const Matrices& a, const Matrices& b, const Matrices& out);

/// Throws `Error` unless the members lie in `memory`.
void check_memory(const std::vector<Member>& members, Memory memory);

}  // namespace kiln::ops
