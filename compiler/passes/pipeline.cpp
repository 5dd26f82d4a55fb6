#include "compiler/pipeline.h"

namespace kiln::compiler {

runtime::Program build_program(std::string_view /*mlir*/, const PipelineOptions& /*options*/) {
  throw InternalError("the pass list is empty");
}

}  // namespace kiln::compiler
