# A user's project. It takes an installed Kiln, or builds one from KILN_GIT_URL.
cmake_minimum_required(VERSION 3.25)
project(User LANGUAGES C CXX)

if(KILN_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(Kiln GIT_REPOSITORY ${KILN_GIT_URL} GIT_TAG ${KILN_GIT_TAG})
  FetchContent_MakeAvailable(Kiln)
else()
  find_package(Kiln 0.1 REQUIRED)
endif()

enable_testing()
add_executable(just_in_time just_in_time.cpp scale.cpp)
target_link_libraries(just_in_time PRIVATE Kiln::kiln)
add_test(NAME just_in_time COMMAND just_in_time)

kiln_add_kernels(kernels SOURCE scale.cpp ARCHS sm_80 sm_90a NAME triple DEFINES factor=3 SCHEDULE splits=1)
kiln_add_kernels(kernels OPERATOR gemm NAME project ARCHS sm_90a
                 ARGUMENTS a=f16:Mx2048 b=f16:1024x2048.T out=f32:Mx1024)
if(KILN_CUDA_DRIVER)
  add_executable(products products.c)
  target_link_libraries(products PRIVATE kernels)
  add_executable(ahead_of_time ahead_of_time.c)
  target_link_libraries(ahead_of_time PRIVATE kernels)
endif()
