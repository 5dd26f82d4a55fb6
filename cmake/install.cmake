# Installation and packages. Everything finds the rest by relative paths, so an installed tree may be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(kilnc PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib};$ORIGIN/../lib")
set_target_properties(kiln PROPERTIES INSTALL_RPATH "$ORIGIN")  # for an NVRTC that is put beside it
list(TRANSFORM KILN_PUBLIC_INCLUDES APPEND /kiln OUTPUT_VARIABLE header_folders)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Kiln)
install(TARGETS kiln kilnc EXPORT KilnTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${header_folders} TYPE INCLUDE)
install(EXPORT KilnTargets NAMESPACE Kiln:: DESTINATION ${config_folder})
write_basic_package_version_file(KilnConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/KilnConfig.cmake cmake/KilnKernels.cmake ${PROJECT_BINARY_DIR}/KilnConfigVersion.cmake
        DESTINATION ${config_folder})
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/kiln)
install(FILES CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/kiln)

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

# What the wheel adds to the Python package. pyproject.toml names this component.
if(KILN_BUILD_PYTHON)
  set(wheel_only COMPONENT wheel EXCLUDE_FROM_ALL)
  install(TARGETS kiln _kiln LIBRARY DESTINATION kiln/lib ${wheel_only})
  install(TARGETS kilnc RUNTIME DESTINATION kiln/bin ${wheel_only})
  install(DIRECTORY ${header_folders} DESTINATION kiln/include ${wheel_only})
endif()

set(CPACK_PACKAGE_NAME kiln)
set(CPACK_PACKAGE_VENDOR "The Kiln project")
set(CPACK_PACKAGE_CONTACT "The Kiln project")
set(CPACK_PACKAGE_DESCRIPTION "The library, its headers, the kilnc compiler and CMake support.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME kiln-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_GENERATOR TGZ DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "g++ (>= 4:12) | clang")
include(CPack)

set(plain_wheel ${PROJECT_BINARY_DIR}/wheel)
add_custom_target(wheel
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${plain_wheel}
  COMMAND ${KILN_PYTHON} -m pip wheel -q --no-build-isolation --no-deps -w ${plain_wheel} ${PROJECT_SOURCE_DIR}
          -Ccmake.source-dir=cmake/wheel -Ccmake.define.KILN_BUILT=${PROJECT_BINARY_DIR}
  COMMAND ${KILN_PYTHON} -m auditwheel repair --patcher none --plat manylinux_2_35_${CMAKE_SYSTEM_PROCESSOR}
          -w ${CPACK_PACKAGE_DIRECTORY} ${plain_wheel}/kiln-${PROJECT_VERSION}-cp310-abi3-linux_${CMAKE_SYSTEM_PROCESSOR}.whl
  DEPENDS kilnc _kiln VERBATIM)
add_custom_target(packages
  COMMAND ${CMAKE_CPACK_COMMAND}
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${CPACK_PACKAGE_DIRECTORY}/_CPack_Packages
  DEPENDS wheel VERBATIM)
