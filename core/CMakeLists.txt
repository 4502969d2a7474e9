tenon_find_sources(sources src/*.cpp)
tenon_add_layer(core PRECOMPILE <algorithm> <ostream> include/tenon/tensor.h SOURCES ${sources})
target_link_libraries(tenon_core PRIVATE nlohmann_json::nlohmann_json tenon_file_libraries)

# A program's own debug information does not describe TensorImpl and Storage, because compilers describe a class
# with virtual functions only in the file that holds its vtable. scripts/tenon_gdb.py needs both in every build.
set_source_files_properties(src/tensor/tensor.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS "-g;$<$<CXX_COMPILER_ID:Clang>:-fstandalone-debug>")
