#pragma once
#include <cstdlib>
#include <string>
namespace kiln::compiler {
inline thread_local std::string tuning_title;
inline int tuning(const char* name, int otherwise) {
  if (const size_t at = tuning_title.find(std::string("__") + name); at != std::string::npos)
    return std::stoi(tuning_title.substr(at + 2 + std::string(name).size()));
  const char* v = std::getenv((std::string("KT_") + name).c_str());  // NOLINT
  return v ? std::stoi(v) : otherwise;
}
}  // namespace kiln::compiler
