#pragma once

#include <cstdint>
#include <string>

#include "tenon/tensor.h"

namespace tenon::detail {

class CachingAllocator;

/// What a device type supplies beside its kernels. A tensor's memory is an opaque handle from `allocate`
/// plus an offset. Back ends are never destroyed, since a global tensor may outlive anything else.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// How many devices there are, or 0 if the type is a single place without an index, like the CPU.
  virtual int device_count() const { return 0; }
  /// Where that count is 0: why there is no device, or nothing if the type is such a place.
  virtual std::string why_absent() const { return {}; }
  /// False if tensors are shapes alone, so that no kernel need run.
  virtual bool holds_data() const { return true; }
  /// Whether a handle is an address, to which data_ptr may add an offset.
  virtual bool handles_are_addresses() const { return false; }

  /// `size_bytes` is above 0. Throws tenon::Error when memory runs out.
  virtual void* allocate(Device device, int64_t size_bytes) = 0;
  virtual void deallocate(Device device, void* handle, int64_t size_bytes) noexcept = 0;
  /// Null for a back end that keeps no freed blocks.
  virtual CachingAllocator* cache(Device /*device*/) { return nullptr; }

  /// Move the bytes of a non-empty tensor without gaps, from its first element on.
  virtual void upload(const Tensor& destination, const void* host) = 0;
  virtual void download(void* host, const Tensor& source) = 0;
  /// Between non-empty tensors of one shape on this type of device, with any strides and dtypes.
  virtual void copy(const Tensor& destination, const Tensor& source) = 0;
  virtual void fill(const Tensor& destination, const Scalar& value) = 0;

  /// The queue on which this thread's kernels run, for back ends that have queues.
  virtual void* current_stream(Device /*device*/) { return nullptr; }
  virtual void synchronize(Device /*device*/) {}
};

/// Adds a device type that Device then knows as `name`, or supplies the back end of "cuda".
DeviceType register_backend(const std::string& name, Backend& backend);

/// Throws if the type has no back end.
Backend& backend_of(DeviceType type);

/// The device as tensors report it: with an index exactly if its type has indices. Throws if absent.
Device resolve_device(Device device);

}  // namespace tenon::detail
