cmake_minimum_required(VERSION 3.25)
project(Kiln VERSION 0.1.0 LANGUAGES C CXX DESCRIPTION "A GPU tile language embedded in C++20")

option(KILN_BUILD_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(KILN_INSTALL "Add Kiln to the install target" ${PROJECT_IS_TOP_LEVEL})
option(KILN_WERROR "Treat compiler warnings as errors" OFF)
option(KILN_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
set(KILN_PYTHON python3 CACHE STRING "The Python that has tools/requirements.txt, for the tests and the wheel")
set(KILN_NVRTC_DIR "" CACHE PATH "One more folder in which the library in the build tree looks for NVRTC")

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(runtime)
add_subdirectory(dialects)
add_subdirectory(compiler)

add_library(kiln SHARED)
add_library(Kiln::kiln ALIAS kiln)
target_link_libraries(kiln PRIVATE kiln_runtime kiln_dialects kiln_compiler kiln_compiler_plain)
target_compile_features(kiln PUBLIC cxx_std_20)
target_include_directories(kiln PUBLIC "$<BUILD_INTERFACE:${KILN_PUBLIC_INCLUDES}>")
target_link_options(kiln PRIVATE -Wl,--as-needed,--gc-sections,-Bsymbolic-functions
                    -Wl,--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
                    $<$<NOT:$<BOOL:${KILN_SANITIZE}>>:LINKER:--no-undefined>)
set_target_properties(kiln PROPERTIES BUILD_RPATH "${KILN_NVRTC_DIR}")

add_subdirectory(tools)
include(cmake/KilnKernels.cmake)
if(KILN_INSTALL)
  include(cmake/install.cmake)
endif()
if(KILN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(EXISTS ${PROJECT_SOURCE_DIR}/examples/CMakeLists.txt)
    add_subdirectory(examples)
  endif()
endif()
