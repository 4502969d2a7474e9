# The program that check_onnx.py runs. The check needs Python and ONNX Runtime, so it is not one of the tests.
add_executable(onnx_cases EXCLUDE_FROM_ALL main.cpp functions.cpp models.cpp)
tenon_set_up_tests(onnx_cases)
target_include_directories(onnx_cases PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/examples/common)
target_link_libraries(onnx_cases PRIVATE tenon_conformance tenon::lm)
