tenon_require(CLI11 libcli11-dev)

add_executable(mnist mnist/main.cpp mnist/flags.cpp common/progress_bar.cpp)
target_include_directories(mnist PRIVATE common)
target_link_libraries(mnist PRIVATE tenon::tenon CLI11::CLI11 fmt::fmt)
tenon_set_warnings(mnist)
# Optimising CLI11 takes longer than everything else in the example, and flags are parsed once.
set_source_files_properties(mnist/flags.cpp PROPERTIES COMPILE_OPTIONS -O0)

# Each of these checks its own claims, so the tests run it as it is.
set(examples conv_filters custom_op dilated_knn)
foreach(example IN LISTS examples)
  add_executable(${example} ${example}/main.cpp)
  target_link_libraries(${example} PRIVATE tenon::tenon)
  tenon_set_warnings(${example})
endforeach()
set(TENON_SELF_CHECKING_EXAMPLES ${examples} PARENT_SCOPE)
