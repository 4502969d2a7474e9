tenon_add_layer(core
  PRECOMPILE <algorithm> <ostream> include/tenon/tensor.h
  SOURCES
    src/caching_allocator.cpp
    src/capture.cpp
    src/chrome_trace.cpp
    src/convert.cpp
    src/convert_halves.cpp
    src/cpu_backend.cpp
    src/denormals.cpp
    src/device.cpp
    src/dispatch.cpp
    src/dtype.cpp
    src/error.cpp
    src/file.cpp
    src/generator.cpp
    src/layout.cpp
    src/load.cpp
    src/memory.cpp
    src/meta_backend.cpp
    src/npy.cpp
    src/parallel.cpp
    src/pickle.cpp
    src/print.cpp
    src/profile_log.cpp
    src/profiler.cpp
    src/raw_tensor.cpp
    src/ref.cpp
    src/registry.cpp
    src/safetensors_header.cpp
    src/save.cpp
    src/scalar.cpp
    src/simd.cpp
    src/simd_copies.cpp
    src/state_dict.cpp
    src/stored_tensor.cpp
    src/stored_type.cpp
    src/strided_copy.cpp
    src/strided_loop.cpp
    src/tensor.cpp
    src/torch_file.cpp
    src/torch_objects.cpp
    src/type_name.cpp
    src/usable_cpus.cpp
    src/zip_archive.cpp
)
target_link_libraries(tenon_core PRIVATE nlohmann_json::nlohmann_json)
target_link_libraries(tenon_core PRIVATE tenon_file_libraries)
tenon_optimise_lightly(
  src/chrome_trace.cpp src/load.cpp src/print.cpp src/profiler.cpp src/registry.cpp
  src/safetensors_header.cpp src/save.cpp)
