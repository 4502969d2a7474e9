# The warnings for Tenon's own code. They are never passed on to users.
function(tenon_set_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic $<$<BOOL:${TENON_WERROR}>:-Werror>)
endfunction()

# Sets `result` to the files at any depth under the current folder that match the patterns. The build notices when
# one is added, so no list of sources has to be kept.
function(tenon_find_sources result)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${ARGN})
  set(${result} ${found} PARENT_SCOPE)
endfunction()

# tenon_add_layer(NAME [FOR_SIZE] [ON lower_layer] [PRECOMPILE header...] SOURCES ...)
#
# A layer is an object library that sees only its own headers and those of the layers beneath it, so an include in
# the wrong direction does not compile. A private header is named by its path in the repository. The repository's
# root would show every layer, so each layer's include folder holds nothing but a link to that layer.
#
# Code that only checks arguments and calls kernels is optimised FOR_SIZE in a release build, which makes it about
# 40% smaller and quicker to compile.
function(tenon_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer FOR_SIZE ON "PRECOMPILE;SOURCES")
  set(target tenon_${name})
  add_library(${target} OBJECT ${layer_SOURCES})
  set(links ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${links})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${links}/${name} SYMBOLIC)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
  target_include_directories(${target} PUBLIC include ${links})
  target_link_libraries(${target} PRIVATE ${TENON_LINKED_DEPENDENCIES})
  if(layer_ON)
    target_link_libraries(${target} PUBLIC tenon_${layer_ON})
  endif()
  target_precompile_headers(${target} PRIVATE ${layer_PRECOMPILE})
  tenon_set_warnings(${target})
  # Integer tensors wrap on overflow, and a multiply-add is fused only where a kernel says so.
  target_compile_options(${target} PRIVATE -fwrapv -ffp-contract=off -fno-math-errno -fno-semantic-interposition)
  if(layer_FOR_SIZE AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-Os>)
  endif()

  target_sources(tenon PRIVATE $<TARGET_OBJECTS:${target}>)
  target_include_directories(tenon PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
endfunction()
