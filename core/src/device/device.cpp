#include "tenon/device.h"

#include <array>
#include <atomic>
#include <charconv>
#include <mutex>
#include <ostream>

#include "backends.h"
#include "tenon/operator.h"

namespace tenon {
namespace {

// Entries are only ever added, so readers need no lock.
struct DeviceTable {
  std::array<std::string, detail::kMaxDeviceTypes> names = {"cpu", "cuda", "meta"};
  std::array<std::atomic<Backend*>, detail::kMaxDeviceTypes> backends = {&detail::cpu_backend(), nullptr,
                                                                         &detail::meta_backend()};
  std::atomic<int> count = 3;
  std::mutex writing;

  int find(std::string_view name) const {
    for (int i = 0; i < count; ++i) {
      if (names[i] == name) return i;
    }
    return -1;
  }
};

constinit std::atomic<bool> tf32_allowed = false;

DeviceTable& table() {
  static auto* const instance = new DeviceTable;
  return *instance;
}

// Out of line, so that the CPU's path, which every allocation takes, saves no registers.
[[gnu::noinline]] Device resolve_other_device(Device device) {
  const Backend& backend = detail::backend_of(device.type());
  const int count = backend.device_count();
  if (count == 0) {
    TENON_CHECK(backend.why_absent().empty(), "device {} is not available: {}", device, backend.why_absent());
    return device.type();
  }
  TENON_CHECK(device.index() < count, "device {} is not available: the number of devices of that type is {}",
              device, count);
  return device.has_index() ? device : Device(device.type(), 0);
}

}  // namespace

Device Device::parse(std::string_view name) {
  const size_t colon = name.find(':');
  const int type = table().find(name.substr(0, colon));
  if (type < 0) {
    std::string known = table().names[0];
    for (int i = 1; i < table().count; ++i) known.append(", ").append(table().names[i]);
    TENON_FAIL("unknown device '{}'; the device types are {}", name, known);
  }
  if (colon == std::string_view::npos) return static_cast<DeviceType>(type);
  int64_t index = -1;
  const auto parsed = std::from_chars(name.begin() + colon + 1, name.end(), index);
  TENON_CHECK(parsed.ptr == name.end() && index >= 0,
              "device '{}' needs an index after the colon, as in cuda:0", name);
  return {static_cast<DeviceType>(type), index};
}

size_t Backend::next_slot() {
  static constinit std::atomic<size_t> taken = 0;
  return ++taken;
}

DeviceType register_backend(const std::string& name, Backend& backend) {
  DeviceTable& devices = table();
  const std::lock_guard lock(devices.writing);
  int type = devices.find(name);
  if (type < 0) {
    type = devices.count;
    TENON_CHECK(type < detail::kMaxDeviceTypes,
                "register_backend: cannot add '{}', since the limit of {} device types has been reached",
                name, detail::kMaxDeviceTypes);
    devices.names[type] = name;
    ++devices.count;
  }
  TENON_CHECK(!devices.backends[type], "register_backend: '{}' already has a back end", name);
  devices.backends[type] = &backend;
  return static_cast<DeviceType>(type);
}

Backend& detail::backend_of(DeviceType type) {
  const int index = static_cast<int>(type);
  if (type == kCUDA) ensure_builtins();
  Backend* backend = index < kMaxDeviceTypes ? table().backends[index].load() : nullptr;
  TENON_CHECK(backend, "device {} is not available: this build of Tenon has no back end for it", type);
  return *backend;
}

Device detail::resolve_device(Device device) {
  return device == kCPU ? device : resolve_other_device(device);
}

Device::Device(DeviceType type, int64_t index) : type_(type), index_(static_cast<int16_t>(index)) {
  TENON_CHECK(index >= -1 && index <= INT16_MAX,
              "a device index must be from 0 to 32767, or -1 for no particular device, got {}", index);
}

std::string Device::str() const {
  return has_index() ? detail::message("{}:{}", {type_, index_}) : to_string(type_);
}

std::string to_string(DeviceType type) {
  const int index = static_cast<int>(type);
  return index < table().count ? table().names[index] : "unknown";
}

std::string to_string(Device device) { return device.str(); }
std::ostream& operator<<(std::ostream& out, DeviceType type) { return out << to_string(type); }
std::ostream& operator<<(std::ostream& out, Device device) { return out << device.str(); }

int64_t cuda::device_count() {
  detail::ensure_builtins();
  const Backend* backend = table().backends[static_cast<int>(kCUDA)];
  return backend ? backend->device_count() : 0;
}

bool cuda::is_available() { return device_count() > 0; }
void cuda::set_allow_tf32(bool allow) { tf32_allowed = allow; }
bool cuda::allows_tf32() { return tf32_allowed; }

void synchronize(Device device) {
  detail::backend_of(device.type()).synchronize(detail::resolve_device(device));
}
void cuda::synchronize(int64_t device_index) { tenon::synchronize({kCUDA, device_index}); }

}  // namespace tenon
