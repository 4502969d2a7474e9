tenon_require(CLI11 libcli11-dev)

add_library(example_support STATIC common/checkpointer.cpp common/dashboard.cpp common/plot.cpp
  common/program.cpp common/training_profile.cpp)
target_include_directories(example_support PUBLIC common)
target_link_libraries(example_support PUBLIC tenon::tenon CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json ZLIB::ZLIB)
tenon_set_warnings(example_support)

add_library(model_folder STATIC common/model_folder.cpp)
target_link_libraries(model_folder PUBLIC example_support)
tenon_set_warnings(model_folder)

foreach(folder gpt2 lm mnist/trainer moe/trainer resnet)
  string(REPLACE /trainer "" example ${folder})
  add_executable(${example} ${folder}/main.cpp ${folder}/flags.cpp)
  target_link_libraries(${example} PRIVATE example_support)
  tenon_set_warnings(${example})
  # Optimising CLI11 takes longer than everything else in the example, and flags are parsed once.
  set_source_files_properties(${folder}/flags.cpp PROPERTIES COMPILE_OPTIONS -O0)
endforeach()
target_sources(gpt2 PRIVATE gpt2/config.cpp)
target_link_libraries(gpt2 PRIVATE model_folder tenon::lm)
target_sources(lm PRIVATE lm/dataset.cpp lm/expert_shares.cpp lm/talking.cpp lm/training.cpp)
target_link_libraries(lm PRIVATE model_folder tenon::lm)
# Its time is spent in the libraries.
target_compile_options(lm PRIVATE -O0)
target_sources(resnet PRIVATE resnet/config.cpp)
target_link_libraries(resnet PRIVATE model_folder)
set_source_files_properties(common/plot.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_sources(moe PRIVATE moe/trainer/text.cpp)
target_compile_definitions(moe PRIVATE TENON_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_executable(burgers burgers/main.cpp)
target_link_libraries(burgers PRIVATE example_support)
tenon_set_warnings(burgers)

# Each of these checks its own claims, so the tests run it as it is.
set(examples attention conv_filters custom_op dilated_knn)
foreach(example IN LISTS examples)
  add_executable(${example} ${example}/main.cpp)
  target_link_libraries(${example} PRIVATE tenon::tenon)
  tenon_set_warnings(${example})
endforeach()
if(TENON_CUDA)
  # A target of its own, since nvcc does not take the host compiler's warning flags.
  add_library(custom_op_kernel OBJECT custom_op/swish_on_gpu.cu)
  target_link_libraries(custom_op_kernel PUBLIC tenon::tenon CUDA::cudart_static)
  target_compile_definitions(custom_op_kernel INTERFACE WITH_CUDA)
  target_compile_options(custom_op_kernel PRIVATE $<$<BOOL:${TENON_WERROR}>:--Werror=all-warnings>)
  target_link_libraries(custom_op PRIVATE custom_op_kernel)
endif()
set(TENON_SELF_CHECKING_EXAMPLES ${examples} PARENT_SCOPE)

# Users copy these two, so they may use nothing but the library.
foreach(example mnist moe)
  add_executable(${example}_short ${example}/main.cpp)
  target_link_libraries(${example}_short PRIVATE tenon::tenon)
  tenon_set_warnings(${example}_short)
endforeach()
