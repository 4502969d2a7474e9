tenon_find_sources(sources src/*.cpp)
tenon_add_layer(autograd ON core PRECOMPILE <algorithm> src/graph/graph.h SOURCES ${sources})
