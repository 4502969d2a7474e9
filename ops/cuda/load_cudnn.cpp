#include "cudnn_api.h"
#include "toolkit_library.h"

namespace tenon::cuda {

void* cudnn_function(const char* name) {
  static const ToolkitLibrary library("cuDNN", "libcudnn.so." + std::to_string(cudnn::kMajorVersion),
                                      ", or call cuda::set_cudnn_enabled(false)");
  return library.function(name);
}

}  // namespace tenon::cuda
