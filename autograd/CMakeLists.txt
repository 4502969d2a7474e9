tenon_add_layer(autograd ON core
  PRECOMPILE <algorithm> src/graph.h
  SOURCES
    src/engine.cpp
    src/function.cpp
    src/gradient.cpp
    src/graph.cpp
    src/invoke.cpp
    src/tensor_methods.cpp
    src/view_history.cpp
)
