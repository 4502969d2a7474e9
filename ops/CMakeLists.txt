file(GLOB sources CONFIGURE_DEPENDS */*.cpp */cpu/*.cpp toolkit/cpu/gemm/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(cuda_backend/[^/]*|no_cuda.cpp|samples.cpp)$")
tenon_add_layer(ops ON autograd PRECOMPILE <algorithm> <cmath> support/handles.h SOURCES ${sources})

# Checking the scope of locals would hold these loops' registers in memory, which slows the sanitized tests
# several times over. Their reads and writes are checked like any other.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")
  set_property(SOURCE toolkit/cpu/gemm/block_product.cpp toolkit/cpu/gemm/tile.cpp toolkit/cpu/gemm/unpacked_gemm.cpp
    norm/cpu/channel_loops.cpp pointwise/cpu/formula_loops.cpp convolution/cpu/winograd_transforms.cpp
    quantization/cpu/integer_product.cpp
    APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize-address-use-after-scope)
endif()
