find_package(GTest REQUIRED)

# Each folder of tests/unit is one GoogleTest program, named after it.
file(GLOB suites CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit unit/*)
foreach(suite IN LISTS suites)
  kiln_sources(sources unit/${suite})
  add_executable(${suite}_tests ${sources})
  target_link_libraries(${suite}_tests PRIVATE kiln kiln_settings GTest::gtest_main GTest::gmock)
  add_test(NAME ${suite} COMMAND ${suite}_tests)
endforeach()
