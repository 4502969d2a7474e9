#include <pthread.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "backends.h"
#include "caching_allocator.h"
#include "core/src/cpu/strided_copy.h"
#include "core/src/tensor/promotion.h"
#include "core/src/tensor/raw_tensor.h"
#include "poison.h"

namespace tenon::detail {
namespace {

constexpr int64_t kCacheLineBytes = 64;
constexpr int64_t kHugePageBytes = int64_t{2} << 20;
constexpr int64_t kSpareBytes = int64_t{256} << 20;

void* acquire_pages(int64_t size_bytes) {
  const bool huge = size_bytes >= kHugePageBytes;
  void* block = nullptr;
  if (posix_memalign(&block, huge ? kHugePageBytes : kCacheLineBytes, size_bytes) != 0) return nullptr;
  if (huge) madvise(block, size_bytes, MADV_HUGEPAGE);
  // Under AddressSanitizer only the bytes of live tensors may be touched, cache or no cache.
  ASAN_POISON_MEMORY_REGION(block, size_bytes);
  return block;
}

CachingAllocator& allocator() {
  static auto* const instance = [] {
    const auto unlock = [] { allocator().mutex().unlock(); };
    pthread_atfork([] { allocator().mutex().lock(); }, unlock, unlock);
    return new CachingAllocator(acquire_pages, std::free, kSpareBytes);
  }();
  return *instance;
}

class CpuBackend final : public Backend {
 public:
  bool handles_are_addresses() const override { return true; }

  void* allocate(Device /*device*/, int64_t size_bytes) override {
    void* block = allocator().allocate(size_bytes);
    ASAN_UNPOISON_MEMORY_REGION(block, size_bytes);
    return block;
  }
  void deallocate(Device /*device*/, void* handle, int64_t size_bytes) noexcept override {
    ASAN_POISON_MEMORY_REGION(handle, size_bytes);
    allocator().deallocate(handle, size_bytes);
  }
  CachingAllocator* cache(Device /*device*/) override { return &allocator(); }

  void upload(const Tensor& destination, const void* host) override {
    std::memcpy(host_bytes(destination), host, destination.nbytes());
  }
  void download(void* host, const Tensor& source) override {
    std::memcpy(host, host_bytes(source), source.nbytes());
  }
  void copy(const Tensor& destination, const Tensor& source) override { strided_copy(destination, source); }
  void fill(const Tensor& destination, const Scalar& value) override {
    copy_elements(destination, contiguous_on_host(wrap_number(value), destination.dtype()));
  }
};

}  // namespace

Backend& cpu_backend() {
  static auto* const backend = new CpuBackend;
  return *backend;
}

}  // namespace tenon::detail
