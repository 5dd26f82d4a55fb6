// Stand-ins that give way to the real definitions.
#include <kiln/compile.h>
#include <kiln/error.h>

namespace kiln {

[[gnu::weak]] std::string Compiled::report() const { throw InternalError("reports are not built"); }

}  // namespace kiln
