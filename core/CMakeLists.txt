tenon_add_layer(core
  PRECOMPILE <algorithm> <ostream> include/tenon/tensor.h
  SOURCES
    src/caching_allocator.cpp
    src/convert.cpp
    src/cpu_backend.cpp
    src/device.cpp
    src/dispatch.cpp
    src/dtype.cpp
    src/error.cpp
    src/file.cpp
    src/generator.cpp
    src/layout.cpp
    src/meta_backend.cpp
    src/parallel.cpp
    src/print.cpp
    src/profiler.cpp
    src/raw_tensor.cpp
    src/registry.cpp
    src/safetensors.cpp
    src/state_dict.cpp
    src/strided_copy.cpp
    src/strided_loop.cpp
    src/tensor.cpp
    src/type_name.cpp
    src/usable_cpus.cpp
)
target_link_libraries(tenon_core PRIVATE nlohmann_json::nlohmann_json)
