set(ops ${PROJECT_SOURCE_DIR}/ops)
file(GLOB host_sources CONFIGURE_DEPENDS *.cpp ${ops}/*/cuda/*.cpp)
list(FILTER host_sources EXCLUDE REGEX "/load_libraries.cpp$")
file(GLOB kernels CONFIGURE_DEPENDS ${ops}/*/cuda/*.cu)

# The host's side is compiled once, and serves both the real kernels and the tests' emulator.
add_library(tenon_cuda_host OBJECT ${host_sources})
target_include_directories(tenon_cuda_host SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(tenon_cuda_host PUBLIC tenon_ops)
target_precompile_headers(tenon_cuda_host PRIVATE ${ops}/toolkit/cuda/operands.h)
tenon_set_warnings(tenon_cuda_host)
tenon_embed_source(tenon_cuda_host tenon::cuda::fuse_prelude ${ops}/fuse/cuda/fuse_prelude.cuh)

add_library(tenon_cuda_device OBJECT ${kernels} load_libraries.cpp)
target_link_libraries(tenon_cuda_device PRIVATE tenon_cuda_host)
target_compile_definitions(tenon_cuda_device PRIVATE TENON_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
# Kernels call the constexpr parts of the standard library. A spill to local memory is a warning.
# Compression takes the kernels to a fraction of their size.
target_compile_options(tenon_cuda_device PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xptxas=-warn-spills;-Xfatbin=-compress-all;$<$<BOOL:${TENON_WERROR}>:--Werror=all-warnings>>")
# As on the CPU: a fused multiply-add would make arange(-1, 1, 0.1) miss 0.
set_source_files_properties(${ops}/creation/cuda/generating.cu PROPERTIES COMPILE_OPTIONS -fmad=false)
# Hopper's fastest products exist only in sm_90a, whose PTX no later GPU can use.
set(architectures ${CMAKE_CUDA_ARCHITECTURES})
if(architectures STREQUAL native)
  set(architectures ${CMAKE_CUDA_ARCHITECTURES_NATIVE})
endif()
list(TRANSFORM architectures REPLACE "^90$" "90a-real;90-virtual")
list(TRANSFORM architectures REPLACE "^90-real$" "90a-real")
set_target_properties(tenon_cuda_device PROPERTIES CUDA_ARCHITECTURES "${architectures}")
set_target_properties(tenon_cuda_host tenon_cuda_device PROPERTIES POSITION_INDEPENDENT_CODE ON)

target_sources(tenon PRIVATE $<TARGET_OBJECTS:tenon_cuda_host> $<TARGET_OBJECTS:tenon_cuda_device>)
target_link_libraries(tenon PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})

set(TENON_CUDA_KERNELS ${kernels} PARENT_SCOPE)
