#include "capture.h"

#include <algorithm>

#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"
#include "tenon/backend.h"

namespace tenon::detail {
namespace {

constexpr int64_t kVariableBytes = int64_t{1} << 20;
constexpr int64_t kAlignment = 16;

}  // namespace

constinit thread_local Capture* active_capture = nullptr;

Capture::Capture(Device device) : variables_(allocate({kVariableBytes}, kUInt8, device)) {}

int64_t Capture::stage(int64_t size_bytes) {
  const int64_t offset = round_up(std::ssize(staged_), kAlignment);
  TENON_CHECK(offset + size_bytes <= kVariableBytes,
              "cannot be captured in a graph: the step's random number states and index tables exceed the "
              "limit of {} bytes; capture a smaller step",
              kVariableBytes);
  staged_.resize(offset + size_bytes);
  return offset;
}

const void* Capture::add_variable(size_t size_bytes, std::function<void(void*)> write) {
  const int64_t offset = stage(static_cast<int64_t>(size_bytes));
  add_effect([this, offset, write = std::move(write)] { write(&staged_[offset]); });
  return variables_.data_ptr<uint8_t>() + offset;
}

Tensor Capture::add_constant(const Tensor& values) {
  const int64_t offset = stage(values.nbytes());
  std::copy_n(host_bytes(values), values.nbytes(), staged_.begin() + offset);
  return Tensor(Ref<TensorImpl>::make(variables_.impl().storage, values.dtype(), values.sizes(),
                                      values.strides(), offset / values.element_size()));
}

void Capture::prepare_replay() {
  for (const auto& check : checks_) check();
  for (const auto& effect : effects_) effect();
  if (staged_.empty()) return;
  backend_of(device().type()).upload(alias(variables_, {std::ssize(staged_)}, {1}, 0), staged_.data());
}

Tensor upload_constant(const Tensor& values, Device device) {
  if (device.is_cpu()) return values;
  if (active_capture != nullptr && device == active_capture->device())
    return active_capture->add_constant(values);
  Tensor there = allocate(values.sizes(), values.dtype(), device);
  copy_elements(there, values);
  return there;
}

}  // namespace tenon::detail
