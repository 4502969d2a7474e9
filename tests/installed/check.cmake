# Installs the build in BUILD under WORK, then builds and runs the project beside this file against it. The
# README's program is built once more, with what pkg-config says.
file(REMOVE_RECURSE ${WORK})
file(MAKE_DIRECTORY ${WORK})
function(run)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY ${WORK} COMMAND_ERROR_IS_FATAL ANY)
endfunction()
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${WORK}/prefix)
run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR} -B ${WORK}/build -G ${GENERATOR} -DCMAKE_PREFIX_PATH=${WORK}/prefix
    -DCMAKE_CXX_COMPILER=${COMPILER} "-DCMAKE_CXX_FLAGS=${FLAGS}" -DREADME=${CMAKE_CURRENT_LIST_DIR}/../../README.md)
run(${CMAKE_COMMAND} --build ${WORK}/build)
run(${WORK}/build/outside)
run(${WORK}/build/readme)
if(WITH_LM)
  run(${WORK}/build/language_model ${CMAKE_CURRENT_LIST_DIR}/../fixtures/lm)
endif()
run(${WORK}/build/write_digits)
execute_process(COMMAND ${WORK}/build/copied_mnist . WORKING_DIRECTORY ${WORK} OUTPUT_VARIABLE printed
  COMMAND_ERROR_IS_FATAL ANY)
if(NOT printed MATCHES "test accuracy 100%")
  message(FATAL_ERROR "The MNIST example did not learn. It printed:\n${printed}")
endif()
if(NOT EXISTS ${WORK}/prefix/share/tenon/tenon_gdb.py)
  message(FATAL_ERROR "The printer for gdb was not installed.")
endif()

set(ENV{PKG_CONFIG_PATH} ${WORK}/prefix/${LIBDIR}/pkgconfig)
set(ENV{LD_LIBRARY_PATH} ${WORK}/prefix/${LIBDIR})
run(sh -c "'${COMPILER}' -std=c++20 ${FLAGS} build/readme.cpp $(pkg-config --cflags --libs tenon) -o readme && ./readme")
