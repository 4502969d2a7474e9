#include "runtime.h"

#include <array>
#include <mutex>

#include "tenon/error.h"

namespace tenon::cuda {
namespace {

// Never destroyed, since a global tensor may outlive anything else.
struct Context {
  std::once_flag made;
  cudaStream_t stream = nullptr;
  Fault* fault = nullptr;
  std::mutex reading_fault;
};

Context& context() {
  static auto* const contexts = new std::array<Context, kMaxDevices>;
  Context& current = contexts->at(current_device());
  std::call_once(current.made, [&] {
    check(cudaStreamCreate(&current.stream), "creating a stream");
    void* record = nullptr;
    check(cudaHostAlloc(&record, sizeof(Fault), cudaHostAllocMapped), "allocating pinned memory");
    current.fault = new (record) Fault{};
  });
  return current;
}

}  // namespace

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // clears it, or the next launch would be blamed
  TENON_FAIL("CUDA failed while {}: {}", doing, cudaGetErrorString(status));
}

int current_device() {
  int index = 0;
  check(cudaGetDevice(&index), "finding the current GPU");
  return index;
}

DeviceGuard::DeviceGuard(int index) : index_(index), previous_(current_device()) {
  if (index_ != previous_) check(cudaSetDevice(index_), "choosing a GPU");
}

DeviceGuard::~DeviceGuard() {
  if (index_ != previous_) cudaSetDevice(previous_);
}

cudaStream_t stream() { return context().stream; }
Fault* fault_record() { return context().fault; }

void wait_for_stream() {
  Context& current = context();
  ++counters.waits;
  check(cudaStreamSynchronize(current.stream), "running earlier work");
  const std::lock_guard lock(current.reading_fault);
  const Fault fault = *current.fault;
  if (fault.kind == Fault::None) return;
  current.fault->kind = Fault::None;
  const std::string cause = fault.kind == Fault::DivisionByZero
                                ? "an integer was divided by 0"
                                : detail::message(fault.kind == Fault::IndexOutOfRange
                                                      ? "index {} is out of range for a dimension of size {}"
                                                      : "target {} is out of range for {} classes",
                                                  {fault.value, fault.limit});
  TENON_FAIL("in an earlier operator on cuda:{}, {}; its result is incomplete", current_device(), cause);
}

void check_launch() {
  ++counters.launches;
  check(cudaGetLastError(), "launching a kernel");
}

}  // namespace tenon::cuda
