tenon_find_sources(sources src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(no_)?mpi[^/]*$")
tenon_add_layer(nn ON ops
  PRECOMPILE <algorithm> <cmath> <set> <tenon/ops.h> include/tenon/nn/module.h SOURCES ${sources})
target_link_libraries(tenon_nn PRIVATE tenon_file_libraries)
target_include_directories(tenon_nn SYSTEM PRIVATE ${protozero_INCLUDE_DIR})
# An export spends its time in the model and on the disk, so this code is compiled for size.
list(FILTER sources INCLUDE REGEX "/src/onnx/[^/]*$")
set_source_files_properties(${sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
if(TENON_HAS_MPI)
  set(mpi_sources src/distributed/mpi.cpp src/distributed/mpi_deadline.cpp src/distributed/mpi_library.cpp)
  target_sources(tenon_nn PRIVATE ${mpi_sources})
  list(TRANSFORM MPI_CXX_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE mpi_includes)
  set_source_files_properties(${mpi_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON
    COMPILE_OPTIONS "${mpi_includes}" COMPILE_DEFINITIONS TENON_MPI_LIBRARY="${MPI_mpi_LIBRARY}")
else()
  target_sources(tenon_nn PRIVATE src/distributed/no_mpi.cpp)
endif()
