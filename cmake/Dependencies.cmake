# Everything comes from the system's packages. A missing one stops here, with the package to install.
macro(tenon_require name debian_package)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    message(FATAL_ERROR "Tenon needs ${name}. On Debian or Ubuntu, install the package ${debian_package}.")
  endif()
endmacro()

tenon_require(Threads libc6-dev)
tenon_require(fmt libfmt-dev 9)
tenon_require(hwy libhwy-dev)
tenon_require(nlohmann_json nlohmann-json3-dev 3)
tenon_require(ZLIB zlib1g-dev)
tenon_require(OpenBLAS libopenblas-dev)
include(${CMAKE_CURRENT_LIST_DIR}/OpenBLASTarget.cmake)

set(TENON_LINKED_DEPENDENCIES Threads::Threads fmt::fmt hwy::hwy ZLIB::ZLIB OpenBLAS::OpenBLAS)
