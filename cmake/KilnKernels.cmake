# kiln_add_kernels(<target> SOURCE <file> ARCHS <arch>... [KERNELS <name>...] [NAME <function>]
#                  [DEFINES <name>=<value>...] [OPERANDS <name>:<facts>...] [INCLUDES <folder>...]
#                  [SCHEDULE <words>] [PRECISE] [LINE_INFO] [RECORDS <file> [TUNED_ON <gpu>]])
# kiln_add_kernels(<target> OPERATOR <name> ARGUMENTS <name>=<value>... ARCHS <arch>... [NAME <function>]
#                  [SOURCE <file of hooks>] [DEFINES ...] [INCLUDES ...] [SM_COUNT <number>] [RECORDS ...])
#
# Compiles kernels or an operator ahead of time into <target>, which is made a static library unless it exists. Each
# becomes the C function NAME_launch, declared in NAME.h, which needs only the CUDA driver at run time. All of a target
# share one launcher.
#
# KERNELS defaults to the stem of SOURCE. NAME renames a single kernel or the operator, so that one can be added
# several times.
include_guard(GLOBAL)
cmake_policy(VERSION 3.21...3.25)

function(kiln_add_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "PRECISE;LINE_INFO" "SOURCE;NAME;SCHEDULE;OPERATOR;RECORDS;TUNED_ON;SM_COUNT"
                        "ARCHS;KERNELS;DEFINES;OPERANDS;INCLUDES;ARGUMENTS")
  if(DEFINED arg_UNPARSED_ARGUMENTS OR NOT (arg_SOURCE OR arg_OPERATOR) OR (arg_OPERATOR AND arg_KERNELS) OR NOT arg_ARCHS)
    message(FATAL_ERROR "usage: kiln_add_kernels(<target> SOURCE <file> ARCHS <arch>... [KERNELS <name>...] ...)\n"
                        "   or: kiln_add_kernels(<target> OPERATOR <name> ARGUMENTS <name>=<value>... ARCHS <arch>... ...)\n"
                        "Kiln's docs/install.md lists the rest.")
  endif()
  set(source "")
  if(arg_SOURCE)
    cmake_path(ABSOLUTE_PATH arg_SOURCE OUTPUT_VARIABLE source)
  endif()
  if(arg_OPERATOR)
    set(arg_KERNELS ${arg_OPERATOR})
  elseif(NOT arg_KERNELS)
    cmake_path(GET source STEM arg_KERNELS)
  endif()
  if(arg_NAME AND arg_KERNELS MATCHES ";")
    message(FATAL_ERROR "kiln_add_kernels: NAME renames one kernel, but KERNELS is ${arg_KERNELS}")
  endif()

  list(JOIN arg_ARCHS "," archs)
  list(TRANSFORM arg_DEFINES PREPEND -D)
  list(TRANSFORM arg_OPERANDS PREPEND --operand=)
  set(includes)
  foreach(include IN LISTS arg_INCLUDES)
    cmake_path(ABSOLUTE_PATH include)
    list(APPEND includes "-I${include}")
  endforeach()
  if(arg_RECORDS)
    cmake_path(ABSOLUTE_PATH arg_RECORDS)
  endif()
  set(options --emit lib --shared-launcher --arch ${archs} ${arg_DEFINES} ${arg_OPERANDS} ${includes} ${arg_ARGUMENTS})
  set(keywords SCHEDULE RECORDS TUNED_ON SM_COUNT)
  set(flags --schedule --records --tuned-on --sm-count)
  foreach(keyword flag IN ZIP_LISTS keywords flags)
    if(arg_${keyword})
      list(APPEND options ${flag} "${arg_${keyword}}")
    endif()
  endforeach()
  if(arg_PRECISE)
    list(APPEND options --precise)
  endif()
  if(arg_LINE_INFO)
    list(APPEND options --line-info)
  endif()

  # The generated file is both C and C++, so it suits whichever the project has.
  set(language CXX)
  if(CMAKE_C_COMPILER_LOADED)
    set(language C)
  endif()
  if(NOT TARGET ${target})
    add_library(${target} STATIC)
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  endif()
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.kernels")
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  find_library(KILN_CUDA_DRIVER NAMES cuda libcuda.so.1 NAMES_PER_DIR DOC "The CUDA driver, or the toolkit's stub of it"
               PATHS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda ENV CONDA_PREFIX
               PATH_SUFFIXES lib64/stubs lib/stubs)
  if(KILN_CUDA_DRIVER)
    # As properties, because target_link_libraries would bind the target's owner to one of its two signatures.
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES "${KILN_CUDA_DRIVER}")
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES "${KILN_CUDA_DRIVER}")
  else()
    message(WARNING "Found no CUDA driver, so programs that call the kernels of ${target} will not link. Install the "
                    "driver or the CUDA toolkit, or set KILN_CUDA_DRIVER to libcuda.so.")
  endif()

  set(tools Kiln::kilnc "$<TARGET_FILE:Kiln::kiln>")
  set(launcher "${folder}/kiln_launcher")
  get_target_property(sources ${target} SOURCES)
  if(NOT "${launcher}.c" IN_LIST sources)
    add_custom_command(OUTPUT "${launcher}.c" "${launcher}.h" COMMAND Kiln::kilnc --emit launcher -o "${folder}"
                       DEPENDS ${tools} VERBATIM)
    set_source_files_properties("${launcher}.c" PROPERTIES LANGUAGE ${language})
    target_sources(${target} PRIVATE "${launcher}.c" "${launcher}.h")
  endif()

  foreach(kernel IN LISTS arg_KERNELS)
    set(name ${kernel})
    if(arg_NAME)
      set(name ${arg_NAME})
    endif()
    set(stem "${folder}/${name}")
    set(subject "${source}" --kernel ${kernel})
    if(arg_OPERATOR)
      set(subject op ${kernel} $<$<BOOL:${arg_SOURCE}>:--hooks> ${source})
    endif()
    # The preprocessor lists the headers that the source includes, so that a change in one rebuilds the kernel.
    set(track_headers)
    if(source AND NOT source MATCHES "\\.mlir$")
      set(track_headers DEPFILE "${stem}.d"
          COMMAND "${CMAKE_${language}_COMPILER}" -x c++ -std=c++20 -M -MQ "${stem}.c" -MF "${stem}.d" "${source}"
                  "-I$<JOIN:$<TARGET_PROPERTY:Kiln::kiln,INTERFACE_INCLUDE_DIRECTORIES>,$<SEMICOLON>-I>" ${includes})
    endif()
    add_custom_command(OUTPUT "${stem}.c" "${stem}.h"
                       COMMAND Kiln::kilnc ${subject} --name ${name} ${options} -o "${folder}"
                       ${track_headers}
                       DEPENDS ${source} ${arg_RECORDS} ${tools}
                       COMMENT "Compiling ${name} for ${archs}" COMMAND_EXPAND_LISTS VERBATIM)
    set_source_files_properties("${stem}.c" PROPERTIES LANGUAGE ${language})
    target_sources(${target} PRIVATE "${stem}.c" "${stem}.h")
  endforeach()
endfunction()
