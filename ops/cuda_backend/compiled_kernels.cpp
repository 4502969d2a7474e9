#include "compiled_kernels.h"

#include <nvrtc.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "tenon/error.h"

#define TENON_NVRTC(name) reinterpret_cast<decltype(&name)>(nvrtc_function(#name))

namespace tenon::cuda {
namespace {

void check_nvrtc(nvrtcResult status) {
  TENON_CHECK(status == NVRTC_SUCCESS, "NVRTC failed: {}", TENON_NVRTC(nvrtcGetErrorString)(status));
}

std::string log_of(nvrtcProgram program) {
  size_t size = 0;
  check_nvrtc(TENON_NVRTC(nvrtcGetProgramLogSize)(program, &size));
  std::string log(size, '\0');
  check_nvrtc(TENON_NVRTC(nvrtcGetProgramLog)(program, log.data()));
  return log.substr(0, log.find('\0'));
}

// The GPU's own architecture, or for a GPU that is newer than the toolkit, the newest before it.
int nearest_known(int architecture) {
  int count = 0;
  check_nvrtc(TENON_NVRTC(nvrtcGetNumSupportedArchs)(&count));
  std::vector<int> known(count);
  check_nvrtc(TENON_NVRTC(nvrtcGetSupportedArchs)(known.data()));
  std::erase_if(known, [&](int other) { return other > architecture; });
  return known.empty() ? architecture : std::ranges::max(known);
}

// A cubin, or if NVRTC does not know the architecture, PTX, which the driver compiles as it loads it.
std::string code_of(const std::string& text, int architecture) {
  const int known = nearest_known(architecture);
  const bool as_ptx = known != architecture;
  nvrtcProgram program = nullptr;
  check_nvrtc(TENON_NVRTC(nvrtcCreateProgram)(&program, text.c_str(), "fused.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program,
                                                                            TENON_NVRTC(nvrtcDestroyProgram));
  const std::string target =
      (as_ptx ? "--gpu-architecture=compute_" : "--gpu-architecture=sm_") + std::to_string(known);
  // Without contraction each operator rounds by itself, so backward computes the very values of forward.
  const char* const options[] = {target.c_str(), "--std=c++20", "--device-as-default-execution-space",
                                 "--fmad=false"};
  const nvrtcResult status = TENON_NVRTC(nvrtcCompileProgram)(program, std::size(options), options);
  TENON_CHECK(status == NVRTC_SUCCESS, "NVRTC cannot compile the generated kernel for sm_{} ({}):\n{}",
              architecture, TENON_NVRTC(nvrtcGetErrorString)(status), log_of(program));
  size_t size = 0;
  check_nvrtc((as_ptx ? TENON_NVRTC(nvrtcGetPTXSize) : TENON_NVRTC(nvrtcGetCUBINSize))(program, &size));
  std::string code(size, '\0');
  check_nvrtc((as_ptx ? TENON_NVRTC(nvrtcGetPTX) : TENON_NVRTC(nvrtcGetCUBIN))(program, code.data()));
  return code;
}

struct Compiled {
  std::mutex mutex;  // one for each, so that a compilation holds up no other kernel
  std::string code;
  cudaKernel_t kernel = nullptr;
};

// Never destroyed. A library belongs to no one GPU, so those of one architecture share it.
struct Cache {
  std::mutex mutex;
  std::map<int, std::unordered_map<std::string, Compiled>> by_architecture;
  std::atomic<int64_t> count = 0;

  Compiled& entry(int architecture, const std::string& source) {
    const std::lock_guard lock(mutex);
    return by_architecture[architecture][source];
  }
};

Cache& cache() {
  static auto* const instance = new Cache;
  return *instance;
}

}  // namespace

cudaKernel_t compiled_kernel(const std::string& source) {
  const int architecture = current_architecture();
  Compiled& compiled = cache().entry(architecture, source);
  const std::lock_guard lock(compiled.mutex);
  if (compiled.kernel) return compiled.kernel;
  compiled.code = code_of(fuse_prelude() + source, architecture);
  cudaLibrary_t library = nullptr;
  check(cudaLibraryLoadData(&library, compiled.code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
        "loading a compiled kernel");
  check(cudaLibraryGetKernel(&compiled.kernel, library, "fused"), "loading a compiled kernel");
  ++cache().count;
  return compiled.kernel;
}

int64_t compiled_kernel_count() { return cache().count; }

}  // namespace tenon::cuda
