// Adding a type of device. See docs/backends.md.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>

#include "tenon/tensor.h"

namespace tenon {

namespace detail {
class CachingAllocator;
}

/// The memory and the queues of one type of device. A tensor's memory is an opaque handle from `allocate`
/// plus an offset. Any thread may call a back end. A back end must never be destroyed, since a global tensor
/// may outlive anything else.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// How many devices there are, or 0 if the type is a single place without an index, like the CPU.
  virtual int device_count() const { return 0; }
  /// If the count is 0 because no device was found, returns the reason. Otherwise returns an empty string.
  virtual std::string why_absent() const { return {}; }
  /// The dtypes that the device supports. Making a tensor of any other dtype there is an error.
  virtual DtypeSet dtypes() const { return kAllDtypes; }
  /// Whether a handle is an address, to which data_ptr may add an offset.
  virtual bool handles_are_addresses() const { return false; }

  /// Returns a handle to new memory. `size_bytes` is above 0. Throws tenon::Error when memory runs out.
  virtual void* allocate(Device device, int64_t size_bytes) = 0;
  /// Frees what `allocate` returned. Work that is already queued may still use the memory.
  virtual void deallocate(Device device, void* handle, int64_t size_bytes) noexcept = 0;

  /// Copy the bytes of a dense, non-empty tensor from and to the host. Once they return, the caller may reuse
  /// the host's memory.
  virtual void upload(const Tensor& destination, const void* host) = 0;
  virtual void download(void* host, const Tensor& source) = 0;
  /// Copies between non-empty tensors of one shape on this type of device, with any strides and dtypes.
  virtual void copy(const Tensor& destination, const Tensor& source) = 0;
  virtual void fill(const Tensor& destination, const Scalar& value) = 0;

  /// The queue on which this thread's kernels run, for back ends that have queues.
  virtual void* current_stream(Device /*device*/) { return nullptr; }
  /// Waits for the queued work. A back end without queues need not override it.
  virtual void synchronize(Device /*device*/) {}

  /// Returns false for a device such as kMeta, whose tensors have shapes but no values.
  virtual bool holds_data() const { return true; }
  /// For Tenon's own back ends: the cache of freed blocks, or null.
  virtual detail::CachingAllocator* cache(Device /*device*/) { return nullptr; }

  /// For Tenon's own layers: the function of type `Service` that this back end offers, or null. A service is
  /// known by its type alone, so that a higher layer can define one.
  template <class Service>
  Service service() const {
    return reinterpret_cast<Service>(services_[slot_<Service>]);
  }
  /// Sets that function. Call this before other threads use the service.
  template <class Service>
  void offer(std::type_identity_t<Service> function) {
    if (slot_<Service> == 0) slot_<Service> = next_slot();
    services_.at(slot_<Service>) = reinterpret_cast<void (*)()>(function);
  }

 private:
  static size_t next_slot();
  // Slot 0 stays empty, and stands for a service that no back end has offered.
  template <class Service>
  static constinit inline std::atomic<size_t> slot_ = 0;

  std::array<void (*)(), 8> services_ = {};
};

/// Adds a device type that Device then knows as `name`. Do so before other threads use it.
DeviceType register_backend(const std::string& name, Backend& backend);

/// What `allocate` returned for the tensor's memory, or null if it has none. Its first element is number
/// `storage_offset()` there.
inline void* memory_handle(const Tensor& tensor) { return tensor.impl().storage->handle(); }

/// Waits for the work that is queued on a device of any type.
void synchronize(Device device);

namespace detail {

/// Throws if the type has no back end.
Backend& backend_of(DeviceType type);

/// The device as tensors report it: with an index exactly if its type has indices. Throws if absent.
Device resolve_device(Device device);

}  // namespace detail
}  // namespace tenon
