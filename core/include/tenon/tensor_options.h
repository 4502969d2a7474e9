#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tenon/device.h"
#include "tenon/dtype.h"

namespace tenon {

/// The order of a tensor's dimensions in memory. ChannelsLast stores [N,C,H,W] as NHWC.
enum class MemoryFormat : uint8_t { Contiguous, Preserve, ChannelsLast };

/// The dtype, device and other properties of a new tensor. Each setter returns a modified copy, and a
/// property that is not set takes its default.
class TensorOptions {
 public:
  TensorOptions() = default;
  TensorOptions(Dtype dtype) : dtype_(dtype) {}
  TensorOptions(Device device) : device_(device) {}
  TensorOptions(DeviceType type) : device_(type) {}
  explicit TensorOptions(DeviceType type, int64_t index) : device_(Device(type, index)) {}
  template <std::convertible_to<std::string_view> Name>
  TensorOptions(const Name& device) : device_(Device(device)) {}
  TensorOptions(MemoryFormat format) : memory_format_(format) {}

  [[nodiscard]] TensorOptions dtype(Dtype dtype) const { return with(&TensorOptions::dtype_, dtype); }
  [[nodiscard]] TensorOptions device(Device device) const { return with(&TensorOptions::device_, device); }
  [[nodiscard]] TensorOptions device(DeviceType type, int64_t index) const { return device({type, index}); }
  [[nodiscard]] TensorOptions requires_grad(std::optional<bool> on) const {
    return with(&TensorOptions::requires_grad_, on.value_or(false));
  }
  [[nodiscard]] TensorOptions memory_format(MemoryFormat format) const {
    return with(&TensorOptions::memory_format_, format);
  }

  /// The getters return the value that was set, or else the default: float32, the CPU, and no gradient. The
  /// `_opt` getters return std::nullopt for a property that was not set.
  Dtype dtype() const { return dtype_.value_or(kFloat32); }
  Device device() const { return device_.value_or(kCPU); }
  bool requires_grad() const { return requires_grad_; }
  std::optional<Dtype> dtype_opt() const { return dtype_; }
  std::optional<Device> device_opt() const { return device_; }
  std::optional<MemoryFormat> memory_format_opt() const { return memory_format_; }
  bool has_dtype() const { return dtype_.has_value(); }
  bool has_device() const { return device_.has_value(); }

 private:
  template <class Member, class Value>
  TensorOptions with(Member TensorOptions::* member, Value value) const {
    TensorOptions changed = *this;
    changed.*member = value;
    return changed;
  }

  std::optional<Dtype> dtype_;
  std::optional<Device> device_;
  std::optional<MemoryFormat> memory_format_;
  bool requires_grad_ = false;
};

/// Each of these functions starts a chain of options, as in `dtype(kInt64).device(kCUDA)`.
inline TensorOptions dtype(Dtype dtype) { return dtype; }
template <class T>
TensorOptions dtype() {
  return dtype_of<T>;
}
inline TensorOptions device(Device device) { return device; }
inline TensorOptions requires_grad(bool on = true) { return TensorOptions().requires_grad(on); }

/// Prints the options as in `float32 on cpu`.
std::ostream& operator<<(std::ostream& out, const TensorOptions& options);

}  // namespace tenon
