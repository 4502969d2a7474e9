tenon_find_sources(sources src/*.cpp)
tenon_add_layer(core PRECOMPILE <algorithm> <ostream> include/tenon/tensor.h SOURCES ${sources})
target_link_libraries(tenon_core PRIVATE nlohmann_json::nlohmann_json tenon_file_libraries)
