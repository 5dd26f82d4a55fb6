if(PROJECT_IS_TOP_LEVEL OR KILN_BUILD_TESTS)
  add_subdirectory(kiln-opt)
endif()
add_subdirectory(kilnc)
