tenon_require(doctest doctest-dev)

function(tenon_set_up_tests target)
  target_link_libraries(${target} PRIVATE doctest::doctest)
  # Tests may look inside the layers.
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests/support ${PROJECT_SOURCE_DIR}/conformance
    $<TARGET_PROPERTY:tenon_nn,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_definitions(${target} PRIVATE TENON_SOURCE_DIR="${PROJECT_SOURCE_DIR}" DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
  # Their time is spent in the library, and optimising them would take longer than running them.
  target_compile_options(${target} PRIVATE -O0)
  tenon_set_warnings(${target})
endfunction()

add_library(tenon_test_support OBJECT support/main.cpp support/checks.cpp)
target_link_libraries(tenon_test_support INTERFACE tenon_conformance)
tenon_set_up_tests(tenon_test_support)
target_precompile_headers(tenon_test_support PRIVATE support/checks.h)
set_source_files_properties(support/main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

# The cases with threads are also a program of their own, so that ThreadSanitizer need not build the rest.
add_library(tenon_thread_cases OBJECT core/cpu/runtime_test.cpp nn/data/dataset_test.cpp nn/training/threads_test.cpp)
tenon_set_up_tests(tenon_thread_cases)
target_precompile_headers(tenon_thread_cases REUSE_FROM tenon_test_support)
add_executable(tenon_thread_tests EXCLUDE_FROM_ALL)
target_link_libraries(tenon_thread_tests PRIVATE tenon_thread_cases tenon_test_support tenon::tenon)

tenon_find_sources(cases core/*.cpp autograd/*.cpp ops/*.cpp nn/*.cpp properties/*.cpp)
list(FILTER cases EXCLUDE REGEX "/(runtime|dataset|threads|host_process)_test.cpp$")
add_executable(tenon_tests support/digits.cpp support/read_any_file.cpp support/sealed_device.cpp ${cases})
tenon_set_up_tests(tenon_tests)
target_precompile_headers(tenon_tests REUSE_FROM tenon_test_support)
target_include_directories(tenon_tests SYSTEM PRIVATE ${protozero_INCLUDE_DIR})
target_link_libraries(tenon_tests PRIVATE
  tenon_thread_cases tenon_test_support tenon::tenon fmt::fmt nlohmann_json::nlohmann_json ZLIB::ZLIB)

set(suites core autograd ops kernels fuse registry_walk transforms nn properties)
if(TENON_BUILD_EXAMPLES)
  target_sources(tenon_tests PRIVATE examples/burgers_test.cpp examples/download_test.cpp examples/gpt2_test.cpp examples/gpu_scripts_test.cpp
    examples/mnist_test.cpp examples/moe_test.cpp distributed/launch_test.cpp examples/opencl_test.cpp
    examples/resnet_test.cpp examples/restart_test.cpp examples/short_programs_test.cpp)
  foreach(example burgers gpt2 mnist mnist_short moe moe_short resnet)
    string(TOUPPER ${example} name)
    target_compile_definitions(tenon_tests PRIVATE TENON_${name}_PROGRAM="$<TARGET_FILE:${example}>")
    add_dependencies(tenon_tests ${example})
  endforeach()
  list(APPEND suites examples)

  string(JOIN " " build_opencl_example
    '${CMAKE_COMMAND}' --install '${PROJECT_BINARY_DIR}' --prefix prefix &&
    '${CMAKE_COMMAND}' -S '${PROJECT_SOURCE_DIR}/examples/opencl_backend' -B build -G '${CMAKE_GENERATOR}'
    -DCMAKE_PREFIX_PATH=`pwd`/prefix '-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}'
    "'-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS} $<$<BOOL:${TENON_WERROR}>:-Werror>'" && '${CMAKE_COMMAND}' --build build)
  set_source_files_properties(examples/opencl_test.cpp PROPERTIES
    COMPILE_DEFINITIONS "TENON_BUILD_OPENCL_EXAMPLE=\"${build_opencl_example}\"")
  find_package(OpenCL QUIET)
  if(OpenCL_FOUND)
    add_test(NAME opencl COMMAND tenon_tests --test-suite=opencl)
    set_tests_properties(opencl PROPERTIES LABELS opencl TIMEOUT 900 FAIL_REGULAR_EXPRESSION "test cases: +0 ")
  endif()
  foreach(example IN LISTS TENON_SELF_CHECKING_EXAMPLES)
    add_test(NAME ${example} COMMAND ${example})
  endforeach()
  add_subdirectory(debugging)
endif()
foreach(suite IN LISTS suites)
  add_test(NAME ${suite} COMMAND tenon_tests --test-suite=${suite})
  set_tests_properties(${suite} PROPERTIES TIMEOUT 900 FAIL_REGULAR_EXPRESSION "test cases: +0 ")
endforeach()
# Side by side, the longest start first.
list(FILTER suites INCLUDE REGEX "examples|kernels")
set_tests_properties(${suites} PROPERTIES COST 100)

add_executable(tenon_host_tests core/cpu/host_process_test.cpp)
tenon_set_up_tests(tenon_host_tests)
target_precompile_headers(tenon_host_tests REUSE_FROM tenon_test_support)
target_link_libraries(tenon_host_tests PRIVATE tenon_test_support tenon::tenon)
set(host_cases exit_while_computing)
# The sanitizers and emulators reserve address space of their own.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize" AND NOT CMAKE_CROSSCOMPILING)
  list(APPEND host_cases little_address_space)
endif()
foreach(case IN LISTS host_cases)
  add_test(NAME host.${case} COMMAND tenon_host_tests --test-case=${case})
  set_tests_properties(host.${case} PROPERTIES TIMEOUT 300 FAIL_REGULAR_EXPRESSION "test cases: +0 ")
endforeach()

add_subdirectory(pytorch_cases)
add_subdirectory(fuzz)
add_subdirectory(distributed)
if(TENON_LM)
  add_subdirectory(lm)
  add_subdirectory(onnx)
endif()

if(TENON_INSTALL AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME installed COMMAND ${CMAKE_COMMAND}
    -DBUILD=${PROJECT_BINARY_DIR} -DWORK=${CMAKE_CURRENT_BINARY_DIR}/installed -DGENERATOR=${CMAKE_GENERATOR}
    -DCOMPILER=${CMAKE_CXX_COMPILER} -DFLAGS=${CMAKE_CXX_FLAGS} -DLIBDIR=${CMAKE_INSTALL_LIBDIR} -DWITH_LM=${TENON_LM}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/installed/check.cmake)
endif()

if(TENON_CUDA)
  add_subdirectory(cuda)
endif()
add_subdirectory(docs)
