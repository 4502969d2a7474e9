# Everything comes from the system's packages. A missing one stops here, with the package to install.
macro(tenon_require name debian_package)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    string(JOIN " " wanted ${name} ${ARGN})
    string(REGEX REPLACE " ([0-9])" ", at least version \\1" wanted "${wanted}")
    message(FATAL_ERROR "Tenon needs ${wanted}. On Debian 12, Ubuntu 24.04 or later, install ${debian_package}.")
  endif()
endmacro()

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "Tenon needs g++ 12 or later, and this is ${CMAKE_CXX_COMPILER_VERSION}.")
endif()

tenon_require(Threads libc6-dev)
tenon_require(fmt libfmt-dev 9)
tenon_require(hwy libhwy-dev)
tenon_require(nlohmann_json nlohmann-json3-dev 3)
tenon_require(ZLIB zlib1g-dev)
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
tenon_require(stb libstb-dev)
tenon_require(protozero libprotozero-dev)

# libbacktrace lies in g++'s own folder, where Clang also looks for libraries. Clang cannot use the other headers
# in that folder, so the build includes a copy of this one.
find_file(TENON_BACKTRACE_HEADER backtrace.h PATH_SUFFIXES include NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH
  PATHS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
if(NOT TENON_BACKTRACE_HEADER)
  message(FATAL_ERROR "Tenon needs libbacktrace on the compiler's own search path. "
    "On Debian 12, Ubuntu 24.04 or later, it comes with g++.")
endif()
configure_file(${TENON_BACKTRACE_HEADER} ${PROJECT_BINARY_DIR}/generated/backtrace.h COPYONLY)

set(TENON_LINKED_DEPENDENCIES Threads::Threads fmt::fmt hwy::hwy ZLIB::ZLIB stb::stb -lbacktrace ${CMAKE_DL_LIBS})
