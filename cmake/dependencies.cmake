# Finds what Kiln is built from. `tools/dev` installs all of it.
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Kiln needs MLIR 22, but found ${LLVM_VERSION_MAJOR}. Set MLIR_DIR, or run tools/dev build.")
endif()

# Debian's static MLIR libraries name the 150 MB libLLVM.so, of which they use only the support library.
foreach(library IN LISTS MLIR_EXPORTED_TARGETS)
  get_target_property(links ${library} INTERFACE_LINK_LIBRARIES)
  if(links)
    list(TRANSFORM links REPLACE "^LLVM$" LLVMSupport)
    set_target_properties(${library} PROPERTIES INTERFACE_LINK_LIBRARIES "${links}")
  endif()
endforeach()

add_library(kiln_mlir INTERFACE)
target_include_directories(kiln_mlir SYSTEM INTERFACE ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
target_link_libraries(kiln_mlir INTERFACE MLIRIR MLIRParser MLIRPass MLIRTransforms MLIRArithDialect MLIRMathDialect
                      MLIRSCFDialect)
