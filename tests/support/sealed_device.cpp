#include "sealed_device.h"

#include <sys/mman.h>
#include <tenon/detail/backend.h>

#include <cstring>
#include <map>

#include "builtins.h"

namespace tenon::test {
namespace {

int64_t kernel_calls = 0;

class SealedBackend final : public detail::Backend {
 public:
  int device_count() const override { return 2; }

  void* allocate(Device /*device*/, int64_t size_bytes) override {
    void* handle = mmap(nullptr, size_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    // All ones is NaN, which shows where an output was left unwritten.
    vault_[handle] = std::vector<char>(size_bytes, -1);
    return handle;
  }
  void deallocate(Device /*device*/, void* handle, int64_t size_bytes) noexcept override {
    vault_.erase(handle);
    munmap(handle, size_bytes);
  }

  void upload(const Tensor& destination, const void* host) override {
    std::memcpy(unsealed(destination).data_ptr(), host, destination.nbytes());
  }
  void download(void* host, const Tensor& source) override {
    std::memcpy(host, unsealed(source).data_ptr(), source.nbytes());
  }
  void copy(const Tensor& destination, const Tensor& source) override {
    unsealed(destination).copy_(unsealed(source));
  }
  void fill(const Tensor& destination, const Scalar& value) override { unsealed(destination).fill_(value); }

  // The elements as this device's own kernels see them.
  Tensor unsealed(const Tensor& tensor) {
    if (tensor.is_cpu()) return tensor;
    if (tensor.numel() == 0) return empty(tensor.sizes(), tensor.dtype());
    char* bytes =
        vault_.at(tensor.impl().storage->handle()).data() + tensor.storage_offset() * tensor.element_size();
    return from_blob(bytes, tensor.sizes(), tensor.strides(), tensor.dtype());
  }

 private:
  std::map<void*, std::vector<char>> vault_;
};

SealedBackend& backend() {
  static auto* const instance = new SealedBackend;
  return *instance;
}

template <class T>
T on_host(const T& argument) {
  if constexpr (std::is_same_v<T, Tensor>) {
    return backend().unsealed(argument);
  } else if constexpr (std::is_same_v<T, Device>) {
    return kCPU;
  } else {
    return argument;
  }
}

template <auto& kOperator>
void add_kernel(DeviceType type) {
  kOperator.add_kernel(type, kAllDtypes, [](Tensor& out, const auto&... arguments) -> void {
    ++kernel_calls;
    backend().unsealed(out).copy_(kOperator(on_host(arguments)...));
  });
}

template <auto&... kOperators>
void add_kernels(DeviceType type) {
  (add_kernel<kOperators>(type), ...);
}

}  // namespace

Device sealed_device() {
  static const Device device = [] {
    const DeviceType type = detail::register_backend("sealed", backend());
    add_kernels<op::arange, op::uniform, op::normal, op::random_integers, op::exp, op::log, op::sqrt, op::sin,
                op::cos, op::tanh, op::expm1, op::log1p, op::erf, op::floor, op::atan2, op::fmod,
                op::trunc_divide, op::bitwise_and, op::add, op::mul, op::div, op::pow, op::eq, op::lt, op::le,
                op::where, op::sum, op::amax, op::amin, op::argmax, op::argmin, op::gather,
                op::sorted_indices, op::scatter, op::scatter_add, op::bmm>(type);
    return Device(type, 0);
  }();
  return device;
}

int64_t sealed_kernel_calls() { return kernel_calls; }

}  // namespace tenon::test
