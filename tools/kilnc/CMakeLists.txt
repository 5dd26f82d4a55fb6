find_package(CLI11 REQUIRED)

# Apart, for its tests.
add_library(kilnc_npy OBJECT npy.cpp)
target_link_libraries(kilnc_npy PUBLIC kiln kiln_settings)

add_executable(kilnc arguments.cpp arrays.cpp command_line.cpp emit.cpp files.cpp main.cpp operator.cpp run.cpp
                     shapes.cpp tensor_text.cpp tune.cpp)
add_executable(Kiln::kilnc ALIAS kilnc)
target_link_libraries(kilnc PRIVATE kilnc_npy CLI11::CLI11)
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O1
                            COMPILE_DEFINITIONS KILNC_VERSION="${PROJECT_VERSION}")
