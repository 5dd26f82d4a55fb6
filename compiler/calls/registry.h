// The operators that have been registered.
#pragma once

#include <kiln/ops/define/registration.h>

namespace kiln::ops {

struct Operator {
  std::string name, summary;
  std::vector<Parameter> schema;
  Registration::Call call;
  Configurations configurations = nullptr;
};

/// Throws `Error`, with a suggestion, for an unknown name.
const Operator& find_operator(std::string_view name);

}  // namespace kiln::ops
