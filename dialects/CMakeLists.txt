find_program(KILN_TABLEGEN mlir-tblgen REQUIRED HINTS ${LLVM_TOOLS_BINARY_DIR})

# Generates NAME.h.inc and NAME.cpp.inc beside `source` in the build tree.
function(kiln_tablegen source name generator)
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  set(extensions h cpp)
  set(parts decls defs)
  foreach(extension part IN ZIP_LISTS extensions parts)
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${folder}/${name}.${extension}.inc)
    add_custom_command(OUTPUT ${output} DEPFILE ${output}.d
                       COMMAND ${KILN_TABLEGEN} -gen-${generator}-${part} ${ARGN} "-I$<JOIN:${MLIR_INCLUDE_DIRS},;-I>"
                               -I${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${source} --write-if-changed
                               -o ${output} -d ${output}.d
                       DEPENDS ${source} COMMAND_EXPAND_LISTS VERBATIM)
    list(APPEND generated ${output})
  endforeach()
  set(generated ${generated} PARENT_SCOPE)
endfunction()

kiln_tablegen(tile/base.td dialect dialect)
kiln_tablegen(tile/base.td types typedef)
kiln_tablegen(tile/base.td attributes attrdef)
kiln_tablegen(tile/base.td enums enum)
kiln_tablegen(tile/ops.td ops op)
kiln_tablegen(tile/schedule_ops.td schedule_ops op)
kiln_tablegen(simt/ops.td dialect dialect)
kiln_tablegen(simt/ops.td types typedef)
kiln_tablegen(simt/ops.td ops op)

kiln_sources(sources .)
add_library(kiln_dialects OBJECT ${sources} ${generated})
target_link_libraries(kiln_dialects PUBLIC kiln_settings kiln_mlir)
target_precompile_headers(kiln_dialects PRIVATE precompiled.h)
