include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tenon)
install(TARGETS tenon EXPORT tenon-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
foreach(layer core autograd ops nn)
  install(DIRECTORY ${layer}/include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endforeach()
if(TARGET tenon_conformance)
  install(TARGETS tenon_conformance EXPORT tenon-targets)
endif()
install(EXPORT tenon-targets NAMESPACE tenon:: DESTINATION ${package_folder})

configure_file(cmake/tenon-config.cmake.in tenon-config.cmake @ONLY)
write_basic_package_version_file(tenon-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/tenon-config.cmake ${PROJECT_BINARY_DIR}/tenon-config-version.cmake
              cmake/Findstb.cmake
        DESTINATION ${package_folder})

# Only one kind of library is installed, so a static one's dependencies are not left to `pkg-config --static`.
set(pc_dependencies "")
if(NOT BUILD_SHARED_LIBS)
  set(pc_dependencies "-lfmt -lhwy -lz -lstb -lbacktrace -ldl -pthread")
  if(TENON_CUDA)
    string(APPEND pc_dependencies " -L${CUDAToolkit_LIBRARY_DIR} -lcudart_static -lrt")
  endif()
endif()
file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/tenon.pc.in tenon.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tenon.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES scripts/tenon_gdb.py DESTINATION ${CMAKE_INSTALL_DATADIR}/tenon)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
