# The inputs on which each built-in operator is tested, for Tenon's own tests and for back ends from outside.
file(GLOB family_samples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/ops/*/samples.cpp)
add_library(tenon_conformance STATIC check_backend.cpp samples.cpp ${family_samples})
add_library(tenon::conformance ALIAS tenon_conformance)
set_target_properties(tenon_conformance PROPERTIES EXPORT_NAME conformance)
target_include_directories(tenon_conformance PRIVATE . $<TARGET_PROPERTY:tenon_nn,INTERFACE_INCLUDE_DIRECTORIES>)
# Programs link it beside libtenon, or beside the emulator's build of that.
target_link_libraries(tenon_conformance INTERFACE $<INSTALL_INTERFACE:tenon::tenon>)
target_precompile_headers(tenon_conformance PRIVATE sample_makers.h)
target_compile_options(tenon_conformance PRIVATE -O0)
tenon_set_warnings(tenon_conformance)
