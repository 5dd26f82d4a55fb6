# Code that includes MLIR, built with a precompiled header.
kiln_sources(sources analysis codegen frontend lowering passes reference support)
add_library(kiln_compiler OBJECT ${sources})
target_link_libraries(kiln_compiler PUBLIC kiln_dialects)
target_precompile_headers(kiln_compiler REUSE_FROM kiln_dialects)

# Code that does not.
kiln_sources(sources inspect jit operators prelude targets testkit)
add_library(kiln_compiler_plain OBJECT ${sources})
target_link_libraries(kiln_compiler_plain PUBLIC kiln_runtime)

# The prelude, in the order in which it is printed.
set(topics types hardware/threads hardware/memory hardware/async hardware/arithmetic convert half packed math memory
           atomics)
list(TRANSFORM topics REPLACE ".+" "prelude/cuda/\\0.cuh")
kiln_embed(prelude ${topics})
