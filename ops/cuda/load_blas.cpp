#include <cublas_v2.h>
#include <dlfcn.h>

#include <string>

#include "runtime.h"
#include "tenon/error.h"

namespace tenon::cuda {

void* blas_function(const char* name) {
  static void* const library = [] {
    const std::string file = "libcublas.so." + std::to_string(CUBLAS_VER_MAJOR);
    // A toolkit's own folder is often not on the loader's path.
    for (const std::string& path : {file, TENON_CUDA_LIBRARY_DIR "/" + file}) {
      if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
    }
    TENON_FAIL("cannot load cuBLAS ({}); put the folder of {} on LD_LIBRARY_PATH", dlerror(), file);
  }();
  void* function = dlsym(library, name);
  TENON_CHECK(function, "this cuBLAS has no {}", name);
  return function;
}

}  // namespace tenon::cuda
