#include <dlfcn.h>

#include <string>

#include "cudnn_api.h"
#include "tenon/error.h"

namespace tenon::cuda {

void* cudnn_function(const char* name) {
  static void* const library = [] {
    const std::string file = "libcudnn.so." + std::to_string(cudnn::kMajorVersion);
    for (const std::string& path : {file, TENON_CUDA_LIBRARY_DIR "/" + file}) {
      if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
    }
    TENON_FAIL(
        "cannot load cuDNN ({}); put the folder of {} on LD_LIBRARY_PATH, or call "
        "cuda::set_cudnn_enabled(false)",
        dlerror(), file);
  }();
  void* function = dlsym(library, name);
  TENON_CHECK(function, "this cuDNN has no {}", name);
  return function;
}

}  // namespace tenon::cuda
