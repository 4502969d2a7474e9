# These programs have debug information whatever the library's build type, as a user's program would.
add_executable(tenon_call_stack_tests call_stack_test.cpp)
tenon_set_up_tests(tenon_call_stack_tests)
target_compile_options(tenon_call_stack_tests PRIVATE -g)
target_link_libraries(tenon_call_stack_tests PRIVATE tenon_test_support tenon::tenon)
add_test(NAME call_stack COMMAND tenon_call_stack_tests)
set_tests_properties(call_stack PROPERTIES TIMEOUT 300 FAIL_REGULAR_EXPRESSION "test cases: +0 ")

add_executable(printed_tensors printed_tensors.cpp)
tenon_set_warnings(printed_tensors)
target_compile_options(printed_tensors PRIVATE -g -O0)
target_link_libraries(printed_tensors PRIVATE tenon::tenon)
add_test(NAME gdb_printer COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-printer $<TARGET_FILE:printed_tensors>)
set_tests_properties(gdb_printer PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)
