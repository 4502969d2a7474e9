# stb has no CMake package. Debian and Ubuntu build it as a library, so that it gets their security updates.
find_path(stb_INCLUDE_DIR stb/stb_image.h)
find_library(stb_LIBRARY stb)
include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(stb REQUIRED_VARS stb_LIBRARY stb_INCLUDE_DIR NAME_MISMATCHED)
if(stb_FOUND AND NOT TARGET stb::stb)
  add_library(stb::stb UNKNOWN IMPORTED)
  set_target_properties(stb::stb PROPERTIES IMPORTED_LOCATION ${stb_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${stb_INCLUDE_DIR})
endif()
