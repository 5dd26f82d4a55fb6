# A stand-in for the CUDA driver. It is written against the real cuda.h, so it also checks Kiln's own declarations of the
# driver. A program linked with it finds it under the driver's name.
find_path(KILN_CUDA_INCLUDE cuda.h HINTS ENV CUDA_HOME /usr/local/cuda ${PROJECT_SOURCE_DIR}/.deps/cuda
          PATH_SUFFIXES include targets/x86_64-linux/include)
if(NOT KILN_CUDA_INCLUDE)
  message(STATUS "There is no cuda.h, so the tests of the launcher against a mock driver are left out")
  return()
endif()
add_library(mock_cuda SHARED mock_cuda.cpp)
target_include_directories(mock_cuda SYSTEM PUBLIC ${KILN_CUDA_INCLUDE})
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/mock)
