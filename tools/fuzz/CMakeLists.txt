find_package(CLI11 REQUIRED)

kiln_sources(sources .)
add_executable(kiln-fuzz ${sources})
target_link_libraries(kiln-fuzz PRIVATE kiln kiln_settings CLI11::CLI11)
# It takes longer to optimise than it spends in its own code.
target_compile_options(kiln-fuzz PRIVATE -O0)
