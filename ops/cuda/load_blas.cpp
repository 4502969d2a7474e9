#include <cublas_v2.h>

#include "runtime.h"
#include "toolkit_library.h"

namespace tenon::cuda {

void* blas_function(const char* name) {
  static const ToolkitLibrary library("cuBLAS", "libcublas.so." + std::to_string(CUBLAS_VER_MAJOR));
  return library.function(name);
}

}  // namespace tenon::cuda
