// The parts of the emulator, which stands in for two GPUs, the CUDA runtime and its libraries. It serves one
// host thread at a time. See docs/cuda.md for what it can and cannot show.
#pragma once

#include <cuda_runtime_api.h>

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>

namespace tenon::cuda::emulator {

/// A kernel broke a rule. The next call that waits returns an error with this text.
struct KernelFault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Blocks, warps and lanes run from last to first. TENON_EMULATOR_REVERSED sets it at the start.
extern bool reversed;

/// What the machine has. A test changes it to see how Tenon copes, and then restores it.
struct Installed {
  /// The two GPUs differ, so that a kernel for the wrong one shows.
  int architectures[2] = {90, 80};
  /// The oldest architecture that the build's kernels run on.
  int built_for = 80;
  bool cudnn = true;
  /// Without these, cuBLAS answers that it does not support the call.
  bool grouped_products = true;
  bool epilogues = true;
};
inline Installed installed;

/// Runs the blocks one after another, with a fiber for each thread.
void run_grid(dim3 blocks, int threads, const std::function<void()>& thread);

/// One GPU's memory. The host cannot touch it but while it is open, and what is not written reads as NaN.
class Arena {
 public:
  static constexpr size_t kCapacity = size_t{256} << 20;

  Arena();
  /// Null if there is no room.
  void* allocate(size_t size_bytes);
  /// The arena is open. Throws if a kernel wrote just outside the block.
  void release(void* block);
  bool holds(const void* first, size_t size_bytes) const;
  size_t used_bytes() const;

  void open();
  void close();

 private:
  static constexpr size_t kGap = 256;  // between blocks, and their alignment

  char* base_;
  size_t opened_bytes_ = 0;
  size_t poisoned_bytes_ = 0;
  std::map<char*, size_t, std::less<>> blocks_;
};

/// Work runs only when the host waits, so a missing wait gives stale values.
void queue(cudaStream_t stream, std::function<void()> work);

/// Whether the stream is the current GPU's.
bool is_current(cudaStream_t stream);

/// Whether the range lies in one block of the current GPU.
bool is_device_memory(const void* first, size_t size_bytes);

/// TF32 keeps 10 bits of the mantissa.
inline float rounded_to_tf32(float value) {
  if (std::isnan(value)) return value;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1FFFU);
}

}  // namespace tenon::cuda::emulator
