# The tests. Labels: unit, lit, accept, fuzz, python and install say what runs; `gpu` marks tests that skip without a GPU, and
# `foreign` those that load Kiln into a program of another build, which a sanitized library cannot join.
find_package(GTest REQUIRED)
include(GoogleTest)
find_program(KILN_LIT NAMES lit llvm-lit lit.py REQUIRED HINTS ${LLVM_TOOLS_BINARY_DIR})

# Tests take longer to optimise than to run.
string(REGEX REPLACE "-O[23]" -O1 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

set(own_cache KILN_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
# The emulator runs up to fifty times slower under the sanitizers.
set(patience 300)
if(KILN_SANITIZE)
  set(patience 1500)
endif()
math(EXPR timeout "4 * ${patience}")
set(common TIMEOUT ${timeout} ENVIRONMENT_MODIFICATION KILN_VERIFY_PASSES=set:1)

add_subdirectory(mock_cuda)

# Each folder of tests/unit is one GoogleTest program, named after it. A test with "Gpu" in its name needs one.
file(GLOB suites CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit unit/*)
foreach(suite IN LISTS suites)
  kiln_sources(sources unit/${suite})
  if(NOT sources OR (suite STREQUAL driver AND NOT TARGET mock_cuda))
    continue()
  endif()
  add_executable(${suite}_tests ${sources})
  target_link_libraries(${suite}_tests PRIVATE kiln kiln_settings GTest::gtest_main GTest::gmock)
  if(suite STREQUAL driver)
    # An old-style run path comes before LD_LIBRARY_PATH, which may lead to the real driver.
    target_link_libraries(driver_tests PRIVATE mock_cuda ${CMAKE_DL_LIBS})
    add_dependencies(driver_tests kilnc)
    target_link_options(driver_tests PRIVATE LINKER:--disable-new-dtags)
  endif()
  kiln_precompile(${suite}_tests tests <gmock/gmock.h> <random>)
  set(filters -*Gpu* *Gpu*)
  set(labels unit gpu)
  foreach(filter label IN ZIP_LISTS filters labels)
    gtest_discover_tests(${suite}_tests TEST_PREFIX ${suite}. TEST_FILTER ${filter} NO_PRETTY_VALUES
                         DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                         PROPERTIES LABELS ${label} ENVIRONMENT ${own_cache} ${common})
  endforeach()
endforeach()

target_link_libraries(kilnc_tests PRIVATE kilnc_npy)

# kiln_script_test(NAME LABELS COMMAND...). Exit status 77 means skipped.
function(kiln_script_test name labels)
  add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set(environment ${own_cache} KILN_BUILD_DIR=${PROJECT_BINARY_DIR} KILN_LIBRARY=$<TARGET_FILE:kiln>
                  KILN_NVRTC_DIR=${KILN_NVRTC_DIR} PYTHONPATH=${PROJECT_SOURCE_DIR}/tools/python)
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77
                       ${common})
endfunction()

file(GLOB_RECURSE cases CONFIGURE_DEPENDS lit/*.mlir)
if(cases)
  kiln_script_test(lit lit ${KILN_LIT} -sv --no-progress-bar -Dbuild=${PROJECT_BINARY_DIR}
                   -Dllvm_tools=${LLVM_TOOLS_BINARY_DIR} tests/lit)
endif()

set(torch_python ${KILN_PYTHON})
if(KILN_TORCH_PYTHON)
  set(torch_python ${KILN_TORCH_PYTHON})
endif()

set(accept ${KILN_PYTHON} tests/accept/accept.py --kilnc ${PROJECT_BINARY_DIR}/bin/kilnc --timeout ${patience})
foreach(group gemm language mistakes sparse)
  kiln_script_test(accept.${group}.emulator accept ${accept} ${group} --device emulator)
  kiln_script_test(accept.${group}.reference accept ${accept} ${group} --device reference)
  if(NOT group STREQUAL mistakes)
    kiln_script_test(accept.${group}.gpu "accept;gpu" ${accept} ${group} --device gpu)
  endif()
endforeach()
kiln_script_test(accept.operators.gpu "accept;gpu;foreign" ${torch_python} tests/accept/operators.py)

set(fuzz $<TARGET_FILE:kiln-fuzz> --rotate)
kiln_script_test(fuzz.emulator fuzz ${fuzz} --count 24 --shrink 0)
kiln_script_test(fuzz.habits fuzz ${fuzz} --count 9 --shrink 0 --habits)
kiln_script_test(fuzz.stored fuzz ${fuzz} --count 9 --stored)
kiln_script_test(fuzz.gpu "fuzz;gpu" ${fuzz} --count 24 --shrink 0 --device gpu)

# Each pytest file is one test, named after its folder and itself.
file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.py)
foreach(script IN LISTS scripts)
  string(REGEX REPLACE "/test_(.*)\\.py$" ".\\1" name ${script})
  cmake_path(GET script PARENT_PATH labels)
  if(NOT labels STREQUAL tools)
    list(APPEND labels foreign)
  endif()
  set(python ${KILN_PYTHON})
  if(name MATCHES "torch")
    list(APPEND labels gpu)
    set(python ${torch_python})
  endif()
  kiln_script_test(${name} "${labels}" ${python} -m pytest -q -rs -p no:cacheprovider tests/${script}
                   --skipped-status 77)
endforeach()
