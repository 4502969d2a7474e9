tenon_require(CLI11 libcli11-dev)

add_executable(mnist mnist/main.cpp mnist/flags.cpp common/progress_bar.cpp)
target_include_directories(mnist PRIVATE common)
target_link_libraries(mnist PRIVATE tenon::tenon CLI11::CLI11 fmt::fmt)
tenon_set_warnings(mnist)
# Optimising CLI11 takes longer than everything else in the example, and flags are parsed once.
set_source_files_properties(mnist/flags.cpp PROPERTIES COMPILE_OPTIONS -O0)
