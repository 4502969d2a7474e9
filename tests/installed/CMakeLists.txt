# A project of its own, built against an installed Tenon by check.cmake.
cmake_minimum_required(VERSION 3.22)
project(outside LANGUAGES CXX)

find_package(tenon REQUIRED)
add_executable(outside own_operator.cpp)
target_link_libraries(outside PRIVATE tenon::tenon)
target_compile_options(outside PRIVATE -Wall -Wextra -Wpedantic -Werror)
