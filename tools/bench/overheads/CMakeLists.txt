add_executable(kiln-overheads main.cpp)
target_link_libraries(kiln-overheads PRIVATE kiln kiln_settings ${CMAKE_DL_LIBS})
