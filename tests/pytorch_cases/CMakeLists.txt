# The CUDA tests link these objects too.
add_library(tenon_replay OBJECT
  ../support/main.cpp
  arguments.cpp
  compare.cpp
  replay.cpp
  replay_test.cpp
  table.cpp
  table_composed.cpp
  table_creation.cpp
  table_layers.cpp
  table_linalg.cpp
  table_pointwise.cpp
  table_recipes.cpp
  table_reductions.cpp
  table_shapes.cpp
  table_shorthands.cpp
  table_spatial.cpp
  trial.cpp
)
target_include_directories(tenon_replay PRIVATE $<TARGET_PROPERTY:tenon_nn,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(tenon_replay PUBLIC doctest::doctest fmt::fmt nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_compile_definitions(tenon_replay PRIVATE
  TENON_COMMITTED_CASES="${CMAKE_CURRENT_SOURCE_DIR}/cases.jsonl.gz" DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_compile_options(tenon_replay PRIVATE -O0)
tenon_set_warnings(tenon_replay)

add_executable(tenon_pytorch_cases)
target_link_libraries(tenon_pytorch_cases PRIVATE tenon_replay tenon::tenon)
add_test(NAME pytorch_cases COMMAND tenon_pytorch_cases)
set_tests_properties(pytorch_cases PROPERTIES TIMEOUT 900)
