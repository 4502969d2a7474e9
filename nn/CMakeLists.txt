tenon_add_layer(nn ON ops
  SOURCES
    src/clip_grad.cpp
    src/fields.cpp
    src/layers.cpp
    src/loader.cpp
    src/mnist.cpp
    src/module.cpp
    src/module_state.cpp
    src/optimizer.cpp
    src/optimizers.cpp
    src/saved_state.cpp
    src/schedulers.cpp
    src/sequential.cpp
)
