add_executable(kiln-costs main.cpp)
target_link_libraries(kiln-costs PRIVATE kiln kiln_settings)
