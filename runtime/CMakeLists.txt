kiln_sources(sources .)
add_library(kiln_runtime OBJECT ${sources})
target_link_libraries(kiln_runtime PUBLIC kiln_settings nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
