# Published language models: a second library, which sees only Tenon's public headers.
tenon_require(PCRE2 libpcre2-dev)
tenon_require(utf8proc libutf8proc-dev)

tenon_find_sources(sources src/*.cpp)
set(dependencies fmt::fmt PCRE2::8BIT utf8proc::utf8proc)

# The objects are a target of their own, so that the CUDA emulator's tests can take them without running nvcc.
add_library(tenon_lm_objects OBJECT ${sources})
set_target_properties(tenon_lm_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(tenon_lm_objects PRIVATE include src $<TARGET_PROPERTY:tenon,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_features(tenon_lm_objects PRIVATE cxx_std_20)
target_link_libraries(tenon_lm_objects PUBLIC ${dependencies} PRIVATE nlohmann_json::nlohmann_json)
target_precompile_headers(tenon_lm_objects PRIVATE src/settings.h <tenon/ops.h>)
# Its time is spent in Tenon's kernels, so more optimisation would only lengthen the build.
target_compile_options(tenon_lm_objects PRIVATE $<$<CONFIG:Release>:-O1>)
tenon_set_warnings(tenon_lm_objects)

add_library(tenon_lm $<TARGET_OBJECTS:tenon_lm_objects>)
add_library(tenon::lm ALIAS tenon_lm)
set_target_properties(tenon_lm PROPERTIES EXPORT_NAME lm VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} INSTALL_RPATH $ORIGIN)
target_include_directories(tenon_lm PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(tenon_lm PUBLIC tenon::tenon PRIVATE ${dependencies})
