# A project of its own: it sees only an installed Tenon. `./run opencl_backend` installs one and builds this.
cmake_minimum_required(VERSION 3.22)
project(opencl_backend LANGUAGES CXX)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(tenon REQUIRED)
find_package(OpenCL REQUIRED)
add_compile_options(-Wall -Wextra -Wpedantic)

file(READ shared.inc shared)
file(READ kernels.cl kernels)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS shared.inc kernels.cl)
file(CONFIGURE OUTPUT kernel_source.cpp @ONLY CONTENT [[
namespace opencl { const char* kernel_source() { return R"cl(@shared@@kernels@)cl"; } }
]])

add_library(tenon_opencl backend.cpp runtime.cpp ${CMAKE_CURRENT_BINARY_DIR}/kernel_source.cpp)
target_link_libraries(tenon_opencl PUBLIC tenon::tenon PRIVATE OpenCL::OpenCL)

add_executable(check_opencl check.cpp)
target_link_libraries(check_opencl PRIVATE tenon_opencl tenon::conformance)
add_executable(train_opencl train.cpp)
target_link_libraries(train_opencl PRIVATE tenon_opencl)
