#include "sealed_device.h"

#include <sys/mman.h>
#include <tenon/primitives.h>

#include <cstring>
#include <map>

namespace tenon::test {
namespace {

int64_t kernel_calls = 0;

class SealedBackend final : public Backend {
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
    char* bytes = vault_.at(memory_handle(tensor)).data() + tensor.storage_offset() * tensor.element_size();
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

template <int kUnique, class Operator>
void add_kernel(DeviceType type, const Operator& op) {
  static const Operator& primitive = op;
  op.add_kernel(type, kAllDtypes, [](Tensor& out, const auto&... arguments) -> void {
    ++kernel_calls;
    backend().unsealed(out).copy_(primitive(on_host(arguments)...));
  });
}

template <class... Operators>
void add_kernels(DeviceType type, const Operators&... ops) {
  [&]<int... kPlaces>(std::integer_sequence<int, kPlaces...>) {
    (add_kernel<kPlaces>(type, ops), ...);
  }(std::make_integer_sequence<int, sizeof...(ops)>());
}

}  // namespace

Device sealed_device() {
  static const Device device = [] {
    const DeviceType type = register_backend("sealed", backend());
    add_kernels(type, primitives::arange, primitives::uniform, primitives::normal,
                primitives::random_integers, primitives::exp, primitives::log, primitives::sqrt,
                primitives::sin, primitives::cos, primitives::tanh, primitives::expm1, primitives::log1p,
                primitives::erf, primitives::floor, primitives::atan2, primitives::fmod,
                primitives::trunc_divide, primitives::bitwise_and, primitives::add, primitives::mul,
                primitives::div, primitives::pow, primitives::eq, primitives::lt, primitives::le,
                primitives::where, primitives::sum, primitives::amax, primitives::amin, primitives::argmax,
                primitives::argmin, primitives::gather, primitives::sorted_indices, primitives::scatter,
                primitives::scatter_add, primitives::bmm);
    return Device(type, 0);
  }();
  return device;
}

int64_t sealed_kernel_calls() { return kernel_calls; }

}  // namespace tenon::test
