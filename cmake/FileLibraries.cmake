# The libraries for images and zip archives are loaded on first use, since linking them would slow the start of every
# program. The build needs their headers, and the names of their files, which go into file_libraries.h.
set(file_libraries_folder ${PROJECT_BINARY_DIR}/generated)
set(file_libraries_text "#pragma once\n")
set(TENON_FILE_PACKAGES "")
add_library(tenon_file_libraries INTERFACE)
target_include_directories(tenon_file_libraries SYSTEM INTERFACE ${file_libraries_folder})

# tenon_load_on_first_use(NAME library debian_package header...) defines TENON_NAME_LIBRARY as the arguments of a
# SharedLibrary.
macro(tenon_load_on_first_use name library debian_package)
  set(advice "On Debian 12, Ubuntu 24.04 or later, install ${debian_package}.")
  foreach(header ${ARGN})
    string(MAKE_C_IDENTIFIER TENON_FOLDER_OF_${header} header_folder)
    find_path(${header_folder} ${header})
    if(NOT ${header_folder})
      message(FATAL_ERROR "Tenon needs ${header}. ${advice}")
    endif()
    target_include_directories(tenon_file_libraries SYSTEM INTERFACE ${${header_folder}})
  endforeach()

  # The file with the versioned name is the one that fits these headers.
  find_library(TENON_${name}_LIBRARY lib${library}.so)
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${TENON_${name}_LIBRARY} OUTPUT_VARIABLE description ERROR_QUIET)
  if(NOT description MATCHES "SONAME +([^\n]+)")
    message(FATAL_ERROR "Tenon needs lib${library}.so. ${advice}")
  endif()
  cmake_path(REPLACE_FILENAME TENON_${name}_LIBRARY ${CMAKE_MATCH_1} OUTPUT_VARIABLE library_path)
  string(APPEND file_libraries_text "#define TENON_${name}_LIBRARY "
    "\"lib${library}\", {\"${CMAKE_MATCH_1}\", \"${library_path}\"}, \"install ${debian_package}\"\n")
  list(APPEND TENON_FILE_PACKAGES ${debian_package})
endmacro()

tenon_load_on_first_use(DEFLATE deflate libdeflate-dev libdeflate.h)
tenon_load_on_first_use(GIF gif libgif-dev gif_lib.h)
tenon_load_on_first_use(JPEG jpeg libjpeg-dev jpeglib.h jconfig.h)
tenon_load_on_first_use(PNG png libpng-dev png.h)
tenon_load_on_first_use(TIFF tiff libtiff-dev tiffio.h)
tenon_load_on_first_use(WEBP webpdemux libwebp-dev webp/demux.h)
tenon_load_on_first_use(ZIP zip libzip-dev zip.h)
file(CONFIGURE OUTPUT ${file_libraries_folder}/file_libraries.h CONTENT "${file_libraries_text}")
