include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tenon)
install(TARGETS tenon EXPORT tenon-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT tenon-targets NAMESPACE tenon:: DESTINATION ${package_folder})

configure_file(cmake/tenon-config.cmake.in tenon-config.cmake @ONLY)
write_basic_package_version_file(tenon-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/tenon-config.cmake ${PROJECT_BINARY_DIR}/tenon-config-version.cmake
              cmake/Findstb.cmake cmake/OpenBLASTarget.cmake
        DESTINATION ${package_folder})
