// Where each library's functions come from. The tests' emulator replaces this file.

#include <cublas_v2.h>

#include "compiled_kernels.h"
#include "cudnn_api.h"
#include "nccl_api.h"
#include "ops/toolkit/cuda/blas.h"
#include "toolkit_library.h"

namespace tenon::cuda {

void* blas_function(const char* name) {
  static const auto library = toolkit_library("cuBLAS", "libcublas.so." + std::to_string(CUBLAS_VER_MAJOR));
  return library.symbol(name);
}

namespace {

std::string cudnn_file() { return "libcudnn.so." + std::to_string(cudnn::kMajorVersion); }

}  // namespace

bool has_cudnn() {
  static const bool found = open_in_toolkit(cudnn_file()) != nullptr;
  return found;
}

void* cudnn_function(const char* name) {
  static const auto library = toolkit_library("cuDNN", cudnn_file());
  return library.symbol(name);
}

void* nccl_function(const char* name) {
  static const auto library = toolkit_library("NCCL", "libnccl.so.2");
  return library.symbol(name);
}

void* nvrtc_function(const char* name) {
  static const auto library = [] {
    const std::string major = std::to_string(CUDART_VERSION / 1000);
    // NVRTC opens this file by its name alone, which also finds one that is already loaded.
    open_in_toolkit("libnvrtc-builtins.so." + major + "." + std::to_string(CUDART_VERSION % 1000 / 10));
    return toolkit_library("NVRTC", "libnvrtc.so." + major);
  }();
  return library.symbol(name);
}

}  // namespace tenon::cuda
