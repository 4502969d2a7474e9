# The kernels, and the operators that take so little time on small tensors that their own code matters.
file(GLOB hot CONFIGURE_DEPENDS */cpu/*.cpp toolkit/cpu/gemm/*.cpp support/*.cpp pointwise/*.cpp creation/factories.cpp
  product/products.cpp reduction/reductions.cpp shape/views.cpp shape/composed_views.cpp shape/copies.cpp)
file(GLOB others CONFIGURE_DEPENDS */*.cpp)
list(REMOVE_ITEM others ${hot})
foreach(sources hot others)
  list(FILTER ${sources} EXCLUDE REGEX "/(cuda_backend/[^/]*|no_cuda.cpp|samples.cpp)$")
endforeach()
tenon_add_layer(ops FOR_SIZE ON autograd PRECOMPILE <algorithm> <cmath> support/handles.h SOURCES ${others})
tenon_add_layer(hot_ops ON ops PRECOMPILE <algorithm> <cmath> support/handles.h SOURCES ${hot})

# Checking the scope of locals would hold these loops' registers in memory, which slows the sanitized tests
# several times over. Their reads and writes are checked like any other.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")
  set_property(SOURCE toolkit/cpu/gemm/block_product.cpp toolkit/cpu/gemm/tile.cpp toolkit/cpu/gemm/unpacked_gemm.cpp
    norm/cpu/channel_loops.cpp pointwise/cpu/formula_loops.cpp convolution/cpu/winograd_transforms.cpp
    quantization/cpu/integer_product.cpp
    APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize-address-use-after-scope)
endif()
