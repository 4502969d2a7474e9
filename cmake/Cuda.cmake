include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  unset(CMAKE_CUDA_COMPILER CACHE)
  message(FATAL_ERROR "TENON_CUDA needs nvcc from the CUDA Toolkit, version 12 or later. Install it from "
    "developer.nvidia.com/cuda-downloads, and put its bin folder on PATH or set CUDACXX. It needs no GPU.")
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "The GPUs to build for, such as 80;90")
endif()
set(CMAKE_CUDA_STANDARD 20)
# libtenon links the runtime itself, so that a program needs no CUDA compiler.
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
# CMake knows this flag only from 3.25.2 on.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
find_package(CUDAToolkit 12 REQUIRED)
