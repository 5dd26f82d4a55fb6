#pragma once
#include <cstdlib>
#include <string>
namespace kiln::compiler {
inline int tuning(const char* name, int otherwise) {
  const char* v = std::getenv((std::string("KT_") + name).c_str());
  return v ? std::atoi(v) : otherwise;
}
}  // namespace kiln::compiler
