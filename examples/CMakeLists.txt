# Each file is a program and a test: 02_gemm.cpp becomes example_gemm.
# In the gallery a kernel has a file to itself: check_sampling.cpp and sampling.cpp become example_sampling.
file(GLOB examples CONFIGURE_DEPENDS *.cpp gallery/check_*.cpp)
foreach(source IN LISTS examples)
  cmake_path(GET source STEM name)
  string(REGEX REPLACE "^([0-9]+|check)_" "" name ${name})
  add_executable(example_${name} ${source})
  if(source MATCHES "gallery/check_[^/]*$")
    target_sources(example_${name} PRIVATE gallery/${name}.cpp)
  endif()
  target_link_libraries(example_${name} PRIVATE kiln kiln_settings)
  # The host code only checks results, and takes longer to optimise than to run.
  target_compile_options(example_${name} PRIVATE -O1)
  add_test(NAME example.${name} COMMAND example_${name})
  set_tests_properties(example.${name} PROPERTIES LABELS examples TIMEOUT 600
                       ENVIRONMENT "KILN_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache;KILN_VERIFY_PASSES=1")
endforeach()

# The Python tests run these hooks.
file(GLOB hooks CONFIGURE_DEPENDS hooks/*.cpp)
add_library(example_hooks OBJECT ${hooks})
target_link_libraries(example_hooks PRIVATE kiln kiln_settings)

# tests/python/test_llama_torch.py runs it, and builds it with aot.cpp in place of jit.cpp.
add_executable(example_llama llama/checkpoint.cpp llama/jit.cpp llama/kernels.cpp llama/machine.cpp llama/main.cpp
                             llama/model.cpp)
target_link_libraries(example_llama PRIVATE kiln kiln_public_settings nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_options(example_llama PRIVATE -O1)
