tenon_add_layer(autograd ON core
  PRECOMPILE <algorithm> src/graph.h
  SOURCES
    src/anomaly.cpp
    src/autocast.cpp
    src/cuda_graph.cpp
    src/engine.cpp
    src/function.cpp
    src/gradient.cpp
    src/graph.cpp
    src/graphviz.cpp
    src/invoke.cpp
    src/nesting.cpp
    src/recompute.cpp
    src/saved_tensors_hooks.cpp
    src/step_watcher.cpp
    src/tensor_methods.cpp
    src/view_history.cpp
)
