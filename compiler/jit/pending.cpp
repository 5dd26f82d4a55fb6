// Stand-ins that give way to the real definitions.
#include <kiln/compile.h>

#include "compiler/reference/reference.h"

namespace kiln {

[[gnu::weak]] void compiler::run_reference(const Kernel&, const runtime::Call&) {
  throw InternalError("the reference interpreter is not built");
}

[[gnu::weak]] std::string Compiled::report() const { throw InternalError("reports are not built"); }

}  // namespace kiln
