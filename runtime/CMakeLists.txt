kiln_sources(sources .)
add_library(kiln_runtime OBJECT ${sources})
target_link_libraries(kiln_runtime PUBLIC kiln_settings nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})

# The cache tells builds apart by the linker's hash. A library in the build tree takes its headers from the sources.
target_link_options(kiln_runtime INTERFACE LINKER:--build-id=sha1)
set_source_files_properties(support/installation.cpp PROPERTIES COMPILE_DEFINITIONS
                            "KILN_VERSION=\"${PROJECT_VERSION}\";KILN_SOURCE_FOLDER=\"${PROJECT_SOURCE_DIR}\"")
