tenon_add_layer(nn ON ops
  PRECOMPILE <algorithm> <cmath> <set> <tenon/ops.h> include/tenon/nn/module.h
  SOURCES
    src/clip_grad.cpp
    src/fields.cpp
    src/init.cpp
    src/layers.cpp
    src/loader.cpp
    src/mnist.cpp
    src/module.cpp
    src/module_state.cpp
    src/moving_average.cpp
    src/muon_step.cpp
    src/optimizer.cpp
    src/optimizers.cpp
    src/saved_state.cpp
    src/scheduler.cpp
    src/schedulers.cpp
    src/sequential.cpp
)
