# Published language models: a second library, which sees only Tenon's public headers.
tenon_require(PCRE2 libpcre2-dev)
tenon_require(utf8proc libutf8proc-dev)

tenon_find_sources(sources src/*.cpp)
add_library(tenon_lm ${sources})
add_library(tenon::lm ALIAS tenon_lm)
set_target_properties(tenon_lm PROPERTIES EXPORT_NAME lm POSITION_INDEPENDENT_CODE ON VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} INSTALL_RPATH $ORIGIN)
target_include_directories(tenon_lm PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE src)
target_link_libraries(tenon_lm PUBLIC tenon::tenon
  PRIVATE fmt::fmt PCRE2::8BIT utf8proc::utf8proc $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_precompile_headers(tenon_lm PRIVATE src/settings.h <tenon/ops.h>)
# Its time is spent in Tenon's kernels, so more optimisation would only lengthen the build.
target_compile_options(tenon_lm PRIVATE $<$<CONFIG:Release>:-O1>)
tenon_set_warnings(tenon_lm)
