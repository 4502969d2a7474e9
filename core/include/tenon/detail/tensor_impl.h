#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

#include "tenon/detail/ref.h"
#include "tenon/detail/small_vector.h"
#include "tenon/device.h"
#include "tenon/dtype.h"

namespace tenon {
class Backend;
}

namespace tenon::detail {

struct AutogradState;
struct Shadow;

/// A block of one device's memory, shared by a tensor and its views.
class Storage final : public RefCounted {
 public:
  /// Allocates from the device's back end.
  Storage(Device device, int64_t size_bytes);
  /// Wraps memory that the caller owns. The destructor calls `deleter`, if one is given.
  Storage(Device device, int64_t size_bytes, void* handle, std::function<void(void*)> deleter);
  ~Storage() override;

  /// Returns the back end's handle to the memory. It is opaque, unless the back end declares that its
  /// handles are addresses.
  void* handle() const { return handle_; }
  int64_t size_bytes() const { return size_bytes_; }
  Device device() const { return device_; }
  Backend& backend() const { return *backend_; }
  bool is_borrowed() const { return borrowed_; }

  /// Counts the writes through any tensor on this storage, so that autograd notices a stale saved value.
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  void bump_version() { version_.fetch_add(1, std::memory_order_relaxed); }
  void set_version(uint64_t version) { version_.store(version, std::memory_order_relaxed); }

  /// Returns a number that identifies this storage and, unlike an address, is never reused. The storages that
  /// one thread creates get consecutive numbers.
  uint64_t serial() const { return serial_; }
  /// Returns the serial number that this thread's next storage will get.
  static uint64_t next_serial();

  /// Swaps the memory and the version with a storage of the same size and device. The caller
  /// must swap them back later.
  void swap_contents(Storage& other);

  /// What the running function transforms keep for these elements: tangents, or the values of a whole batch.
  Ref<Shadow> shadows;
  /// Marks the thread whose transforms those are.
  const void* shadowing_thread = nullptr;
  /// Whether the elements stand for a batch of `vmap`, so that this storage's own memory must not be used.
  bool is_placeholder = false;

 private:
  Device device_;
  bool borrowed_ = false;
  int64_t size_bytes_;
  Backend* backend_;
  void* handle_ = nullptr;
  uint64_t serial_;
  std::atomic<uint64_t> version_{0};
  std::function<void(void*)> deleter_;
};

/// Which elements of a storage a tensor sees. Strides and offset count elements, and none is negative.
struct Layout {
  DimVector sizes = {};
  DimVector strides = {};
  int64_t offset = 0;
};

/// What a Tensor handle points to.
struct TensorImpl final : RefCounted {
  /// The caller has checked that the layout lies inside the storage.
  TensorImpl(Ref<Storage> storage, Dtype dtype, IntArrayRef sizes, IntArrayRef strides, int64_t offset);

  Dtype dtype;
  bool is_contiguous = true;
  /// Whether this tensor wraps a C++ number. Such a tensor has the lowest priority in type promotion.
  bool is_wrapped_number = false;
  /// Whether `detach` has cut this handle off from the derivatives in its storage's shadows.
  bool is_detached = false;
  int64_t numel = 1;
  Ref<Storage> storage;
  Layout layout;
  /// Null for a tensor that autograd has never had to track.
  Ref<AutogradState> autograd;
};

}  // namespace tenon::detail
