# The warnings for Tenon's own code. They are never passed on to users.
function(tenon_set_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic $<$<BOOL:${TENON_WERROR}>:-Werror>)
endfunction()

# tenon_add_layer(NAME [ON lower_layer] [PRECOMPILE header...] SOURCES ...)
#
# A layer is an object library that sees only its own headers and those of the layers beneath it, so an
# include in the wrong direction does not compile. include/ is public; src/ is shared between layers.
function(tenon_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" ON "PRECOMPILE;SOURCES")
  set(target tenon_${name})
  add_library(${target} OBJECT ${layer_SOURCES})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
  target_include_directories(${target} PUBLIC include src)
  target_link_libraries(${target} PRIVATE ${TENON_LINKED_DEPENDENCIES})
  if(layer_ON)
    target_link_libraries(${target} PUBLIC tenon_${layer_ON})
  endif()
  target_precompile_headers(${target} PRIVATE ${layer_PRECOMPILE})
  tenon_set_warnings(${target})
  # Integer tensors wrap on overflow, and a multiply-add is fused only where a kernel says so.
  target_compile_options(${target} PRIVATE -fwrapv -ffp-contract=off -fno-math-errno -fno-semantic-interposition)

  target_sources(tenon PRIVATE $<TARGET_OBJECTS:${target}>)
  target_include_directories(tenon PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
endfunction()

# For sources whose time is never felt, since they run rarely or only hand work to kernels. It takes a third off
# their compile time. The precompiled header must serve both levels, which rules out a build at -O0 or -Os, Clang
# (where a mismatch is an error) and newer versions of g++ (whose target options follow the level).
function(tenon_optimise_lightly)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS $<$<OR:$<CONFIG:>,$<CONFIG:Release,RelWithDebInfo>>:-O1>)
  endif()
endfunction()
