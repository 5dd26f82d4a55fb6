# Compiler settings that all of Kiln's own targets share.
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

if(KILN_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

set(KILN_PUBLIC_INCLUDES ${PROJECT_SOURCE_DIR}/runtime/include ${PROJECT_SOURCE_DIR}/compiler/include)

# For code that may see only the public headers.
add_library(kiln_public_settings INTERFACE)
target_include_directories(kiln_public_settings INTERFACE ${KILN_PUBLIC_INCLUDES})
target_compile_options(kiln_public_settings INTERFACE -Wall -Wextra -Wno-missing-field-initializers -ffunction-sections
                       -fdata-sections $<$<BOOL:${KILN_WERROR}>:-Werror>
                       "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:SHELL:-Xclang -fno-pch-timestamp>")
target_link_libraries(kiln_public_settings INTERFACE fmt::fmt-header-only)

add_library(kiln_settings INTERFACE)
target_include_directories(kiln_settings INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/compiler/operators)
target_include_directories(kiln_settings SYSTEM INTERFACE ${PROJECT_BINARY_DIR})
target_link_libraries(kiln_settings INTERFACE kiln_public_settings)

# Sets `result` to the .cpp files at any depth under the given folders.
function(kiln_sources result)
  list(TRANSFORM ARGN APPEND "/*.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${patterns})
  set(${result} ${found} PARENT_SCOPE)
endfunction()

# Lets `target` share one precompiled header with the other targets of `group`, which must have the same flags. The
# group's first target builds it, from cmake/precompiled.h and any further headers given.
function(kiln_precompile target group)
  get_property(first GLOBAL PROPERTY kiln_precompiled_${group})
  if(first)
    target_precompile_headers(${target} REUSE_FROM ${first})
  elseif(KILN_PRECOMPILE)
    set_property(GLOBAL PROPERTY kiln_precompiled_${group} ${target})
    target_precompile_headers(${target} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h ${ARGN})
  endif()
endfunction()
