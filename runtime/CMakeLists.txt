kiln_sources(sources .)
add_library(kiln_runtime OBJECT ${sources})
target_link_libraries(kiln_runtime PUBLIC kiln_settings nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})

# The cache tells builds apart by the linker's hash. A library in the build tree takes its headers from the sources.
target_link_options(kiln_runtime INTERFACE LINKER:--build-id=sha1)
set_source_files_properties(support/installation.cpp PROPERTIES COMPILE_DEFINITIONS
                            "KILN_VERSION=\"${PROJECT_VERSION}\";KILN_SOURCE_FOLDER=\"${PROJECT_SOURCE_DIR}\"")

# Ahead-of-time libraries carry these files.
foreach(part launch/rules launch/splitting aot/shared aot/launcher aot/choosing)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${part}.inc)
  cmake_path(GET part FILENAME name)
  file(READ ${part}.inc ${name})
endforeach()
file(CONFIGURE OUTPUT aot/texts.h @ONLY CONTENT [[
#pragma once
namespace kiln::runtime::aot {
constexpr const char* shared_text = R"text(@rules@
@splitting@
@shared@)text";
constexpr const char* launcher_text = R"text(@launcher@
@choosing@)text";
}
]])

kiln_embed(emulator_guest emulator/guest/hooks.h emulator/guest/builtins.cuh emulator/guest/instructions.cuh)
