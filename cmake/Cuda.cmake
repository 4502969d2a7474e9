include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  unset(CMAKE_CUDA_COMPILER CACHE)
  message(FATAL_ERROR "TENON_CUDA needs nvcc from the CUDA Toolkit, version 12.8 or later. Install it from "
    "developer.nvidia.com/cuda-downloads, and put its bin folder on PATH or set CUDACXX. It needs no GPU.")
endif()
include(${CMAKE_CURRENT_LIST_DIR}/CudaArchitectures.cmake)
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  tenon_default_architectures(architectures)
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "The GPUs to build for, such as 80;90")
endif()
set(CMAKE_CUDA_STANDARD 20)
# libtenon links the runtime itself, so that a program needs no CUDA compiler.
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
# CMake knows this flag only from 3.25.2 on.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
find_package(CUDAToolkit 12.8 REQUIRED)

# The text of `file` with Tenon's headers in place of their includes, and without the system's.
function(tenon_read_inlined file result)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  cmake_path(GET file PARENT_PATH folder)
  string(REGEX REPLACE "#(pragma once|include <[^>]*>)" "" text "${text}")
  while(text MATCHES "#include \"([^\"]*)\"")
    set(name ${CMAKE_MATCH_1})
    unset(header)
    find_file(header ${name} PATHS ${folder} ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/core/include
      NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE REQUIRED)
    tenon_read_inlined(${header} inlined)
    string(REPLACE "#include \"${name}\"" "${inlined}" text "${text}")
  endwhile()
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

# Defines `const char* function()` in `target`, which returns that text, for NVRTC to compile.
function(tenon_embed_source target function file)
  tenon_read_inlined(${file} text)
  string(REGEX MATCH "(.*)::(.*)" _ ${function})
  file(CONFIGURE OUTPUT ${CMAKE_MATCH_2}.cpp @ONLY CONTENT [[
namespace @CMAKE_MATCH_1@ {
const char* @CMAKE_MATCH_2@() { return R"embedded(@text@)embedded"; }
}
]])
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${CMAKE_MATCH_2}.cpp)
endfunction()
