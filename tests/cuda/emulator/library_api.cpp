// Kernels compiled at run time. The real NVRTC makes a cubin of the text, which needs no driver. What the
// emulator then loads is the same text, built by the host's compiler.

#include <nvrtc.h>
#include <unistd.h>

#include <cstdlib>
#include <deque>
#include <filesystem>
#include <fstream>
#include <vector>

#include "emulated_device.h"
#include "emulator.h"
#include "ops/cuda_backend/compiled_kernels.h"
#include "ops/cuda_backend/toolkit_library.h"

// NOLINTBEGIN(readability-identifier-naming): the runtime's header has named these types
struct CUkern_st {
  int architecture;
  size_t argument_bytes;
  void (*run_one)(const void* argument, unsigned block, unsigned threads, unsigned thread);
};

struct CUlib_st {
  std::string text;
  CUkern_st kernel;
};
// NOLINTEND(readability-identifier-naming)

namespace tenon::cuda {
namespace {

int architecture_of(int gpu) { return emulator::installed.architectures[gpu]; }

std::string last_text;
int last_architecture = 0;

void* real_function(const char* name) {
  static const auto library =
      toolkit_library("NVRTC", "libnvrtc.so." + std::to_string(CUDART_VERSION / 1000));
  return library.symbol(name);
}

nvrtcResult create(nvrtcProgram* program, const char* text, const char* name, int header_count,
                   const char* const* headers, const char* const* header_names) {
  last_text = text;
  return reinterpret_cast<decltype(&create)>(real_function("nvrtcCreateProgram"))(
      program, text, name, header_count, headers, header_names);
}

// As for the kernels that nvcc builds, a warning or a spill is an error.
nvrtcResult compile(nvrtcProgram program, int option_count, const char* const* options) {
  std::vector<const char*> all(options, options + option_count);
  for (const std::string option : all) {
    if (option.starts_with("--gpu-architecture="))
      last_architecture = std::stoi(option.substr(option.find('_') + 1));
  }
  all.push_back("--ptxas-options=--warn-on-spills");
  const nvrtcResult status = reinterpret_cast<decltype(&compile)>(real_function("nvrtcCompileProgram"))(
      program, static_cast<int>(all.size()), all.data());
  size_t log_bytes = 0;
  reinterpret_cast<decltype(&nvrtcGetProgramLogSize)>(real_function("nvrtcGetProgramLogSize"))(program,
                                                                                               &log_bytes);
  return log_bytes > 1 ? NVRTC_ERROR_COMPILATION : status;
}

// With the build's sanitizers, if any. A misaligned access always traps, as on a GPU.
void* built_for_host(const std::string& text, const std::string& kernel) {
  std::string folder = std::filesystem::temp_directory_path() / "tenon-kernel-XXXXXX";
  TENON_CHECK(mkdtemp(folder.data()), "cannot create {}", folder);
  std::ofstream(folder + "/kernel.cpp")
      << text << "namespace tenon::formula { EXPORT_KERNEL(" << kernel << ") }\n";
  const std::string command = TENON_HOST_COMPILER
                              " -std=c++20 -shared -fPIC -fwrapv -ffp-contract=off "
                              "-fsanitize=alignment -fsanitize-undefined-trap-on-error -o '" +
                              folder + "/kernel.so' '" + folder + "/kernel.cpp'";
  TENON_CHECK(std::system(command.c_str()) == 0, "this failed: {}", command);
  void* const library = dlopen((folder + "/kernel.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  std::filesystem::remove_all(folder);
  TENON_CHECK(library, "{}", dlerror());
  return library;
}

}  // namespace

void* nvrtc_function(const char* name) {
  if (name == std::string("nvrtcCreateProgram")) return reinterpret_cast<void*>(create);
  return name == std::string("nvrtcCompileProgram") ? reinterpret_cast<void*>(compile) : real_function(name);
}

}  // namespace tenon::cuda

using namespace tenon::cuda;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the header's names are not in this style
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int gpu) {
  const bool is_major = attribute == cudaDevAttrComputeCapabilityMajor;
  if (!is_major && attribute != cudaDevAttrComputeCapabilityMinor) return cudaErrorInvalidValue;
  *value = is_major ? architecture_of(gpu) / 10 : architecture_of(gpu) % 10;
  return cudaSuccess;
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption* /*options*/,
                                void** /*values*/, unsigned /*count*/, cudaLibraryOption* /*library_options*/,
                                void** /*library_values*/, unsigned /*library_count*/) {
  static std::deque<CUlib_st> libraries;
  const bool is_cubin = std::memcmp(code, "\177ELF", 4) == 0;
  if (!is_cubin && !std::strstr(static_cast<const char*>(code), ".target sm_"))
    return cudaErrorInvalidKernelImage;
  // The driver compiles PTX for any GPU that is at least as new.
  const int architecture =
      is_cubin ? last_architecture : std::max(last_architecture, architecture_of(current_device()));
  *library = &libraries.emplace_back(CUlib_st{last_text, {architecture, 0, nullptr}});
  return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  void* const built = built_for_host(library->text, name);
  *kernel = &library->kernel;
  (*kernel)->argument_bytes = *static_cast<const size_t*>(dlsym(built, "argument_bytes"));
  (*kernel)->run_one = reinterpret_cast<decltype(CUkern_st::run_one)>(dlsym(built, "run_one"));
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* function, dim3 blocks, dim3 threads, void** arguments,
                             size_t /*shared_bytes*/, cudaStream_t stream) {
  const CUkern_st kernel = *static_cast<const CUkern_st*>(function);
  if (kernel.architecture != architecture_of(current_device())) return cudaErrorNoKernelImageForDevice;
  const char* const argument = static_cast<const char*>(arguments[0]);
  emulator::queue_kernel(blocks, static_cast<int>(threads.x), stream, {},
                         [kernel, copy = std::vector<char>(argument, argument + kernel.argument_bytes)] {
                           kernel.run_one(copy.data(), blockIdx.x, blockDim.x, threadIdx.x);
                         });
  return cudaGetLastError();
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
