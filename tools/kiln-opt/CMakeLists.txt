add_executable(kiln-opt main.cpp)
target_link_libraries(kiln-opt PRIVATE kiln_runtime kiln_dialects kiln_compiler kiln_compiler_plain MLIROptLib LLVMRemarks)
target_link_options(kiln-opt PRIVATE -Wl,--as-needed,--gc-sections)
