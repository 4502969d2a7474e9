# Every rank runs the cases of tenon_rank_tests. The suite "launches" of tenon_tests starts ranks itself.
add_library(tenon_rank_cases OBJECT group_test.cpp loader_test.cpp saving_test.cpp sharded_state_test.cpp
  sync_batch_norm_test.cpp training_test.cpp)
tenon_set_up_tests(tenon_rank_cases)
target_precompile_headers(tenon_rank_cases REUSE_FROM tenon_test_support)
add_executable(tenon_rank_tests)
target_link_libraries(tenon_rank_tests PRIVATE tenon_rank_cases tenon_test_support tenon::tenon)
add_test(NAME group_of_one COMMAND tenon_rank_tests --test-suite=ranks)

# add_rank_test(NAME LABEL RANKS PROGRAM [VARIABLE=VALUE...]). Open MPI itself fails LeakSanitizer.
function(add_rank_test name label ranks program)
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/scripts/launch ${ranks} $<TARGET_FILE:${program}> --test-suite=ranks)
  set_tests_properties(${name} PROPERTIES LABELS ${label} PROCESSORS ${ranks} TIMEOUT 600 FAIL_REGULAR_EXPRESSION "test cases: +0 "
    ENVIRONMENT "ASAN_OPTIONS=detect_leaks=0;TENON_TEST_RANKS=${ranks};${ARGN}")
endfunction()

if(NOT TENON_HAS_MPI)
  return()
endif()
add_custom_target(tenon_distributed_tests DEPENDS tenon_rank_tests tenon_tests)
foreach(ranks 2 3 4)
  add_rank_test(ranks_${ranks} distributed ${ranks} tenon_rank_tests)
endforeach()

# A rank that has given up cannot go on to another case, so each of these starts ranks of its own.
add_executable(tenon_rank_scenarios scenarios.cpp)
target_link_libraries(tenon_rank_scenarios PRIVATE tenon::tenon MPI::MPI_CXX)
target_compile_options(tenon_rank_scenarios PRIVATE -O0)
tenon_set_warnings(tenon_rank_scenarios)
target_sources(tenon_rank_tests PRIVATE scenarios_test.cpp)
tenon_set_up_tests(tenon_rank_tests)
target_compile_definitions(tenon_rank_tests PRIVATE TENON_SCENARIOS_PROGRAM="$<TARGET_FILE:tenon_rank_scenarios>")
add_dependencies(tenon_rank_tests tenon_rank_scenarios)
add_test(NAME rank_scenarios COMMAND tenon_rank_tests --test-suite=rank_scenarios)
set_tests_properties(rank_scenarios PROPERTIES LABELS distributed PROCESSORS 2 TIMEOUT 600
  FAIL_REGULAR_EXPRESSION "test cases: +0 " ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)

if(TENON_BUILD_EXAMPLES)
  add_test(NAME launches COMMAND tenon_tests --test-suite=launches)
  set_tests_properties(launches PROPERTIES LABELS distributed PROCESSORS 2 TIMEOUT 900 FAIL_REGULAR_EXPRESSION "test cases: +0 "
    ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
endif()
