#include "compiled_kernels.h"
#include "toolkit_library.h"

namespace tenon::cuda {

void* nvrtc_function(const char* name) {
  static const ToolkitLibrary library = [] {
    const std::string major = std::to_string(CUDART_VERSION / 1000);
    // NVRTC opens this file by its name alone, which also finds one that is already loaded.
    open_in_toolkit("libnvrtc-builtins.so." + major + "." + std::to_string(CUDART_VERSION % 1000 / 10));
    return ToolkitLibrary("NVRTC", "libnvrtc.so." + major);
  }();
  return library.function(name);
}

}  // namespace tenon::cuda
