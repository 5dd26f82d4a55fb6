# Code that includes MLIR, built with a precompiled header.
kiln_sources(sources analysis codegen frontend lowering passes reference support)
add_library(kiln_compiler OBJECT ${sources})
target_link_libraries(kiln_compiler PUBLIC kiln_dialects)
target_precompile_headers(kiln_compiler REUSE_FROM kiln_dialects)

# Code that does not.
kiln_sources(sources calls inspect jit prelude targets testkit)
add_library(kiln_compiler_plain OBJECT ${sources})
target_link_libraries(kiln_compiler_plain PUBLIC kiln_runtime)

# The operators see what a user's code sees.
kiln_sources(sources operators)
add_library(kiln_operators OBJECT ${sources})
target_include_directories(kiln_operators PRIVATE operators)
target_link_libraries(kiln_operators PRIVATE kiln_public_settings)

# The prelude, in the order in which it is printed.
set(topics types hardware/threads hardware/memory hardware/async hardware/arithmetic convert half packed math memory
           atomics rings)
list(TRANSFORM topics REPLACE ".+" "prelude/cuda/\\0.cuh")
kiln_embed(prelude ${topics})
