# What find_package(Kiln) gives: the library Kiln::kiln, the program Kiln::kilnc, and kiln_add_kernels().
include("${CMAKE_CURRENT_LIST_DIR}/KilnTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/KilnKernels.cmake")
