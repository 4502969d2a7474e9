#include "nccl_api.h"
#include "toolkit_library.h"

namespace tenon::cuda {

void* nccl_function(const char* name) {
  static const ToolkitLibrary library("NCCL", "libnccl.so.2");
  return library.function(name);
}

}  // namespace tenon::cuda
