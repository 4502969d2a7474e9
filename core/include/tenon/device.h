#pragma once

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

namespace tenon {

/// A kind of device. The set is open: a back end that registers itself gets the next value.
enum class DeviceType : uint8_t { CPU, CUDA, Meta };

inline constexpr DeviceType kCPU = DeviceType::CPU;
inline constexpr DeviceType kCUDA = DeviceType::CUDA;
/// The device of tensors that have a shape and a dtype but no memory.
inline constexpr DeviceType kMeta = DeviceType::Meta;

/// Where a tensor lives: a device type, and which device of that type.
class Device {
 public:
  constexpr Device(DeviceType type) : type_(type) {}
  /// An index of -1 means that no index is given. Whether the device exists is checked only when it is used.
  Device(DeviceType type, int64_t index);
  /// Parses a name such as "cpu" or "cuda:1". This is a template so that 0 is never read as a null string.
  template <std::convertible_to<std::string_view> Name>
  Device(const Name& name) : Device(parse(name)) {}

  constexpr DeviceType type() const { return type_; }
  /// Returns the device index, or -1 if none was given.
  constexpr int index() const { return index_; }
  constexpr bool has_index() const { return index_ >= 0; }
  constexpr bool is_cpu() const { return type_ == kCPU; }
  constexpr bool is_cuda() const { return type_ == kCUDA; }
  constexpr bool is_meta() const { return type_ == kMeta; }
  /// Returns the device's name, such as "cpu" or "cuda:1".
  std::string str() const;

  friend constexpr bool operator==(Device a, Device b) = default;

 private:
  static Device parse(std::string_view name);

  DeviceType type_;
  int16_t index_ = -1;
};

/// Format a device as the name that Device's constructor parses.
std::string to_string(DeviceType type);
std::string to_string(Device device);
std::ostream& operator<<(std::ostream& out, DeviceType type);
std::ostream& operator<<(std::ostream& out, Device device);

namespace cuda {

/// Whether this build has a CUDA back end and the machine has a GPU.
bool is_available();
/// How many GPUs there are; 0 in a build without CUDA.
int64_t device_count();

/// Lets float32 matrix products round their inputs to TF32, which has a 10-bit mantissa, so that they can use
/// the tensor cores. Off by default.
void set_allow_tf32(bool allow);
bool allows_tf32();

/// Waits for the work queued on a GPU. Throws if the GPU does not exist, or if a queued kernel found
/// an index out of range.
void synchronize(int64_t device_index = -1);

}  // namespace cuda
}  // namespace tenon
