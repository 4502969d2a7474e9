# The same tests, linked once with the real back end and once with its kernels built for the emulator.
add_library(tenon_cuda_cases OBJECT
  convolution_test.cpp
  fuse_test.cpp
  graph_test.cpp
  kernels_test.cpp
  moe_test.cpp
  profiler_test.cpp
  quantization_test.cpp
  runtime_test.cpp
  step_test.cpp
  transformer_test.cpp
  transforms_test.cpp
)
tenon_set_up_tests(tenon_cuda_cases)
target_precompile_headers(tenon_cuda_cases REUSE_FROM tenon_test_support)
target_include_directories(tenon_cuda_cases PRIVATE $<TARGET_PROPERTY:tenon_cuda_host,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(tenon_cuda_cases PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(tenon_cuda_cases SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

# `./run test-cuda` runs these where there is a GPU.
add_executable(tenon_cuda_tests)
target_link_libraries(tenon_cuda_tests PRIVATE tenon_cuda_cases tenon_test_support tenon::tenon CUDA::cudart_static)

# The emulator has a build of Tenon of its own, so its program takes the objects of tenon::lm, and not that library.
set(language_model "")
if(TENON_LM)
  target_sources(tenon_cuda_cases PRIVATE language_model_test.cpp)
  target_include_directories(tenon_cuda_cases PRIVATE ${PROJECT_SOURCE_DIR}/lm/include)
  set(language_model tenon_lm_objects)
  tenon_require(PCRE2 libpcre2-dev)
  tenon_require(utf8proc libutf8proc-dev)
  target_link_libraries(tenon_cuda_tests PRIVATE tenon::lm)
endif()

# The memory checks see more without the cache, so each suite runs with it and without.
function(add_cuda_tests label program replay)
  add_test(NAME ${label}_uncached COMMAND ${program} --test-suite-exclude=cuda_cache,cuda_cudnn,cuda_huge)
  add_test(NAME ${label}_cached COMMAND ${program} --test-suite-exclude=emulator,cuda_cudnn,cuda_huge)
  add_test(NAME ${label}_cudnn COMMAND ${program} --test-suite=cuda_cudnn)
  set_tests_properties(${label}_cudnn PROPERTIES SKIP_REGULAR_EXPRESSION "cuDNN is not installed")
  set_tests_properties(${label}_uncached PROPERTIES ENVIRONMENT TENON_CUDA_NO_CACHE=1)
  set_tests_properties(${label}_cached PROPERTIES ENVIRONMENT TENON_EMULATOR_REVERSED=1)
  add_test(NAME ${label}_pytorch_cases COMMAND ${replay} "--test-case=every operator*")
  set_tests_properties(${label}_pytorch_cases PROPERTIES ENVIRONMENT TENON_CASES_DEVICE=cuda)
  set_tests_properties(${label}_uncached ${label}_cached ${label}_cudnn ${label}_pytorch_cases PROPERTIES
    LABELS ${label} TIMEOUT 1800 FAIL_REGULAR_EXPRESSION "test cases: +0 ")
  add_dependencies(${program} ${replay})
endfunction()
add_cuda_tests(gpu tenon_cuda_tests tenon_pytorch_cases)
# It takes 7 GiB, which the emulator lacks.
add_test(NAME gpu_huge COMMAND tenon_cuda_tests --test-suite=cuda_huge)
set_tests_properties(gpu_huge PROPERTIES LABELS gpu)
# One of its cases fills the GPU's memory.
set_tests_properties(gpu_cached PROPERTIES RUN_SERIAL ON)

# The example checks its own CUDA kernel, if it finds a GPU.
function(add_custom_op_test label program suite)
  add_test(NAME ${label}_custom_op COMMAND ${program})
  set_tests_properties(${label}_custom_op PROPERTIES LABELS ${label} FAIL_REGULAR_EXPRESSION "no GPU")
  add_dependencies(${suite} ${program})
endfunction()
if(TENON_BUILD_EXAMPLES)
  add_custom_op_test(gpu custom_op tenon_cuda_tests)
endif()

add_executable(count_gpus count_gpus.cpp)
target_link_libraries(count_gpus PRIVATE tenon::tenon)
tenon_set_warnings(count_gpus)

if(NOT TENON_CUDA_EMULATOR)
  return()
endif()
tenon_require(Boost libboost-context-dev COMPONENTS context)

# A source's language is a property of its folder, so here the kernels are C++.
set_source_files_properties(${TENON_CUDA_KERNELS} PROPERTIES LANGUAGE CXX)
add_library(tenon_emulator OBJECT ${TENON_CUDA_KERNELS}
  emulator/arena.cpp
  emulator/blas_api.cpp
  emulator/blas_lt_api.cpp
  emulator/cudnn_api.cpp
  emulator/library_api.cpp
  emulator/nccl_api.cpp
  emulator/runtime_api.cpp
  emulator/threads.cpp
  emulator/timing_api.cpp
)
target_include_directories(tenon_emulator PUBLIC emulator)
target_link_libraries(tenon_emulator PUBLIC tenon_cuda_host Boost::context)
target_compile_options(tenon_emulator PRIVATE -O1 -fwrapv -fno-strict-aliasing)
tenon_set_warnings(tenon_emulator)
set(host_compiler "${CMAKE_CXX_COMPILER} ${CMAKE_CXX_FLAGS} -include '${CMAKE_CURRENT_SOURCE_DIR}/emulator/compiled_device.inc'")
set_source_files_properties(emulator/library_api.cpp PROPERTIES COMPILE_DEFINITIONS
  "TENON_HOST_COMPILER=\"${host_compiler}\";TENON_CUDA_LIBRARY_DIR=\"${CUDAToolkit_LIBRARY_DIR}\"")

add_executable(tenon_emulated_tests emulator_test.cpp installed_test.cpp nccl_failure_test.cpp)
tenon_set_up_tests(tenon_emulated_tests)
set(emulated_tenon
  tenon_emulator tenon_cuda_host tenon_nn tenon_hot_ops tenon_ops tenon_autograd tenon_core ${TENON_LINKED_DEPENDENCIES}
  ${CMAKE_DL_LIBS})
target_link_libraries(tenon_emulated_tests PRIVATE tenon_cuda_cases tenon_test_support ${language_model} ${emulated_tenon})
add_executable(tenon_emulated_cases)
target_link_libraries(tenon_emulated_cases PRIVATE tenon_replay ${emulated_tenon})
add_cuda_tests(emulated tenon_emulated_tests tenon_emulated_cases)

if(TENON_HAS_MPI)
  add_executable(tenon_emulated_rank_tests)
  target_link_libraries(tenon_emulated_rank_tests PRIVATE tenon_rank_cases tenon_test_support ${emulated_tenon})
  add_dependencies(tenon_emulated_tests tenon_emulated_rank_tests)
  foreach(carrier host nccl)
    foreach(ranks 2 4)
      add_rank_test(emulated_${carrier}_${ranks} emulated ${ranks} tenon_emulated_rank_tests TENON_TEST_CARRIER=${carrier})
    endforeach()
  endforeach()
endif()

if(TENON_BUILD_EXAMPLES)
  set(example ${PROJECT_SOURCE_DIR}/examples/custom_op)
  set_source_files_properties(${example}/swish_on_gpu.cu PROPERTIES LANGUAGE CXX
    COMPILE_OPTIONS "-include;emulated_launch.h")
  add_executable(emulated_custom_op ${example}/main.cpp ${example}/swish_on_gpu.cu)
  target_compile_definitions(emulated_custom_op PRIVATE WITH_CUDA)
  target_compile_options(emulated_custom_op PRIVATE -O0)
  target_link_libraries(emulated_custom_op PRIVATE ${emulated_tenon})
  tenon_set_warnings(emulated_custom_op)
  add_custom_op_test(emulated emulated_custom_op tenon_emulated_tests)
endif()
