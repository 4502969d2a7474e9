# Linking it needs Clang's libFuzzer, which is left to scripts/fuzz. This puts it before the linter.
add_library(tenon_file_fuzzer OBJECT file_fuzzer.cpp)
tenon_set_up_tests(tenon_file_fuzzer)
