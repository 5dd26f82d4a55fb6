kiln_sources(sources .)
add_library(kiln_runtime OBJECT ${sources})
target_link_libraries(kiln_runtime PUBLIC kiln_settings nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})

# The cache tells builds apart by the linker's hash. A library in the build tree takes its headers from the sources.
target_link_options(kiln_runtime INTERFACE LINKER:--build-id=sha1)
set_source_files_properties(support/installation.cpp PROPERTIES COMPILE_DEFINITIONS
                            "KILN_VERSION=\"${PROJECT_VERSION}\";KILN_SOURCE_FOLDER=\"${PROJECT_SOURCE_DIR}\"")

# Ahead-of-time libraries carry these files.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS launch/rules.inc launch/splitting.inc aot/launcher.inc)
file(READ launch/rules.inc rules)
file(READ launch/splitting.inc splitting)
file(READ aot/launcher.inc launcher)
file(CONFIGURE OUTPUT aot/texts.h @ONLY CONTENT [[
#pragma once
namespace kiln::runtime::aot {
constexpr const char* rules_text = R"text(@rules@
@splitting@)text";
constexpr const char* launcher_text = R"text(@launcher@)text";
}
]])

kiln_embed(emulator_guest emulator/guest/hooks.h emulator/guest/builtins.cuh emulator/guest/instructions.cuh)
