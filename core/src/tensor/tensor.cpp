#include "tenon/tensor.h"

#include <algorithm>

#include "core/src/dispatch/interceptor.h"
#include "layout.h"
#include "raw_tensor.h"
#include "tenon/backend.h"

namespace tenon {
namespace detail {
namespace {

// One object, so that an allocation looks up the thread's storage once.
constinit thread_local struct {
  uint64_t serial = 0;
  int64_t allocated_bytes = 0;
} this_thread;

// Each thread counts in a range of its own, which spares every allocation an atomic instruction.
inline uint64_t& serial_counter() {
  static constinit std::atomic<uint64_t> threads = 0;
  if (this_thread.serial == 0) [[unlikely]] {
    this_thread.serial = ++threads << 44;
  }
  return this_thread.serial;
}

}  // namespace

Storage::Storage(Device device, int64_t size_bytes)
    : device_(resolve_device(device)),
      size_bytes_(size_bytes),
      backend_(&backend_of(device.type())),
      serial_(serial_counter()++) {
  this_thread.allocated_bytes += size_bytes;
  if (size_bytes > 0) handle_ = backend_->allocate(device_, size_bytes);
}

Storage::Storage(Device device, int64_t size_bytes, void* handle, std::function<void(void*)> deleter)
    : device_(resolve_device(device)),
      borrowed_(true),
      size_bytes_(size_bytes),
      backend_(&backend_of(device.type())),
      handle_(handle),
      serial_(serial_counter()++),
      deleter_(std::move(deleter)) {}

Storage::~Storage() {
  if (deleter_) deleter_(handle_);
  if (!borrowed_ && size_bytes_ > 0) backend_->deallocate(device_, handle_, size_bytes_);
}

uint64_t Storage::next_serial() { return serial_counter(); }

int64_t bytes_allocated_by_thread() { return this_thread.allocated_bytes; }

void Storage::swap_contents(Storage& other) {
  std::swap(handle_, other.handle_);
  other.set_version(version_.exchange(other.version(), std::memory_order_relaxed));
}

TensorImpl::TensorImpl(Ref<Storage> storage, Dtype dtype, IntArrayRef sizes, IntArrayRef strides,
                       int64_t offset)
    : dtype(dtype), storage(std::move(storage)), layout{sizes, strides, offset} {
  for (size_t d = sizes.size(); d-- > 0;) {
    if (sizes[d] != 1 && strides[d] != numel) is_contiguous = false;
    numel *= sizes[d];
  }
  if (numel == 0) is_contiguous = true;
}

}  // namespace detail

void Tensor::fail_undefined() {
  TENON_FAIL(
      "the tensor is undefined; it may be default-constructed, moved from, or a grad() that backward has not "
      "yet computed");
}

int64_t Tensor::size(int64_t dim) const {
  TENON_CHECK(this->dim() > 0, "size: asked for dimension {} of a 0-dimensional tensor", dim);
  return sizes()[detail::wrap_dim(dim, this->dim(), "size")];
}

int64_t Tensor::stride(int64_t dim) const {
  TENON_CHECK(this->dim() > 0, "stride: asked for dimension {} of a 0-dimensional tensor", dim);
  return strides()[detail::wrap_dim(dim, this->dim(), "stride")];
}

bool Tensor::is_contiguous(MemoryFormat format) const {
  if (format != MemoryFormat::ChannelsLast) return is_contiguous();
  return dim() == 4 && detail::same_strides(sizes(), strides(), detail::strides_for(sizes(), format));
}

MemoryFormat Tensor::suggest_memory_format() const {
  if (dim() != 4 || numel() == 0 || strides()[1] == 0) return MemoryFormat::Contiguous;
  int64_t reach = 0;
  for (const int64_t d : {1, 3, 2, 0}) {
    // [N,1,1,1] fits either format, and counts as contiguous.
    if (strides()[d] < reach || (d == 0 && reach == strides()[1])) return MemoryFormat::Contiguous;
    reach = strides()[d] * sizes()[d];
  }
  return MemoryFormat::ChannelsLast;
}

Scalar Tensor::item() const try {
  TENON_CHECK(numel() == 1, "needs a tensor of one element, got shape {}", sizes());
  detail::Interceptor::announce_read(*this, detail::HostRead::Item);
  if (is_floating_point()) return *detail::contiguous_on_host(*this, kFloat64).data_ptr<double>();
  const int64_t value = *detail::contiguous_on_host(*this, kInt64).data_ptr<int64_t>();
  return dtype() == kBool ? Scalar(value != 0) : Scalar(value);
} catch (...) {
  detail::rethrow_in("item");
}

void* Tensor::data_ptr() const {
  TENON_CHECK(impl().storage->backend().handles_are_addresses(),
              "data_ptr: a tensor on {} has no address that can be returned as a pointer; copy the tensor "
              "with cpu() first",
              device());
  if (detail::is_placeholder(*this)) detail::refuse_placeholder();
  detail::Interceptor::announce_read(*this, detail::HostRead::Pointer);
  return numel() == 0 ? nullptr : detail::host_bytes(*this);
}

void* Tensor::checked_data_ptr(Dtype expected) const {
  TENON_CHECK(
      dtype() == expected,
      "data_ptr: the element type must match the tensor's dtype, but asked for {} elements of a {} tensor",
      expected, dtype());
  return data_ptr();
}

void Tensor::check_accessor(Dtype expected, int64_t rank) const {
  TENON_CHECK(
      dtype() == expected,
      "accessor: the element type must match the tensor's dtype, but asked for {} elements of a {} tensor",
      expected, dtype());
  TENON_CHECK(dim() == rank,
              "accessor: the number of dimensions must match the tensor's, but asked for {} dimensions of a "
              "tensor of shape {}",
              rank, sizes());
  TENON_CHECK(is_cpu(), "accessor: needs a tensor on the CPU, got one on {}", device());
}

}  // namespace tenon
