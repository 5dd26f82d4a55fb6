# The module `_kiln`, beside the library. nanobind's split mode puts it on the stable ABI of Python 3.10.
if(NOT Python_EXECUTABLE)
  find_program(Python_EXECUTABLE ${KILN_PYTHON} REQUIRED)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3.1 REQUIRED CONFIG)

kiln_sources(sources .)
nanobind_add_module(_kiln BACKEND_MODULE nanobind_backend NB_DOMAIN kiln NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP ${sources})
target_link_libraries(_kiln PRIVATE kiln kiln_settings)
# An old-style run path comes before LD_LIBRARY_PATH, which may lead to another release's library.
target_link_options(_kiln PRIVATE LINKER:--disable-new-dtags)
set_target_properties(_kiln PROPERTIES INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON)
