add_executable(tenon_pytorch_cases
  ../support/main.cpp
  arguments.cpp
  compare.cpp
  replay.cpp
  replay_test.cpp
  table.cpp
  table_creation.cpp
  table_layers.cpp
  table_pointwise.cpp
  table_reductions.cpp
  table_shapes.cpp
  trial.cpp
)
target_link_libraries(tenon_pytorch_cases PRIVATE
  tenon::tenon doctest::doctest fmt::fmt nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_compile_definitions(tenon_pytorch_cases PRIVATE
  TENON_COMMITTED_CASES="${CMAKE_CURRENT_SOURCE_DIR}/cases.jsonl.gz" DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_compile_options(tenon_pytorch_cases PRIVATE -O0)
tenon_set_warnings(tenon_pytorch_cases)

add_test(NAME pytorch_cases COMMAND tenon_pytorch_cases)
set_tests_properties(pytorch_cases PROPERTIES TIMEOUT 900)
