#include "runtime.h"

#include <array>
#include <mutex>
#include <utility>

#include "core/src/device/capture.h"
#include "exclusive_use.h"
#include "nccl_watch.h"
#include "tenon/error.h"

namespace tenon::cuda {
namespace {

// Never destroyed, since a global tensor may outlive anything else.
struct Context {
  std::once_flag made;
  cudaStream_t stream = nullptr;
  Fault* fault = nullptr;
  std::mutex reading_fault;
  std::atomic<int64_t> faults_found = 0;
  std::string last_cause;
};

// One record serves all threads, so whichever finds a fault may not be the one whose result it spoiled.
// Each thread that has used the GPU therefore hears of it, once. This is one more than the faults that the
// thread has heard of, or 0 before it first uses that GPU.
constinit thread_local std::array<int64_t, kMaxDevices> heard = {};

std::string cause_of(const Fault& fault) {
  if (fault.kind == Fault::DivisionByZero) return "an integer was divided by 0";
  if (fault.kind == Fault::ExpertOutOfRange) {
    return detail::message("expert id {} is out of range for {} experts (only -1 marks a dropped choice)",
                           {fault.value, fault.limit});
  }
  if (fault.kind == Fault::UnmatchedRow)
    return detail::message("row {} and slot {} do not name each other", {fault.value, fault.limit});
  return detail::message(fault.kind == Fault::IndexOutOfRange
                             ? "index {} is out of range for a dimension of size {}"
                             : "target {} is out of range for {} classes",
                         {fault.value, fault.limit});
}

Context& context() {
  static auto* const contexts = new std::array<Context, kMaxDevices>;
  const int index = current_device();
  Context& current = contexts->at(index);
  if (heard[index] == 0) heard[index] = current.faults_found + 1;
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
  if (status == cudaErrorNoKernelImageForDevice) {
    TENON_FAIL(
        "CUDA failed while {}: this build of Tenon has no kernels for cuda:{}, whose architecture is {}. "
        "Build it "
        "with that number in CMAKE_CUDA_ARCHITECTURES; it must be at least 80",
        doing, current_device(), current_architecture());
  }
  TENON_FAIL("CUDA failed while {}: {}", doing, cudaGetErrorString(status));
}

int current_device() {
  int index = 0;
  check(cudaGetDevice(&index), "finding the current GPU");
  return index;
}

int current_architecture() {
  const int index = current_device();
  int major = 0;
  int minor = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index), "asking about the GPU");
  check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, index), "asking about the GPU");
  return 10 * major + minor;
}

DeviceGuard::DeviceGuard(int index) : index_(index), previous_(current_device()) {
  // A thread has no context until it chooses a GPU, and cuBLAS needs one.
  constinit thread_local bool has_chosen = false;
  begin_use(index);
  if (std::exchange(has_chosen, true) && index_ == previous_) return;
  const cudaError_t status = cudaSetDevice(index_);
  if (status != cudaSuccess) end_use();
  check(status, "choosing a GPU");
}

DeviceGuard::~DeviceGuard() {
  if (index_ != previous_ && cudaSetDevice(previous_) != cudaSuccess) cudaGetLastError();
  end_use();
}

cudaStream_t stream() { return context().stream; }
Fault* fault_record() { return context().fault; }

void wait_for_stream() {
  detail::refuse_in_capture("the step waits for the GPU; synchronize outside the step");
  Context& current = context();
  ++counters.waits;
  await_collectives();
  check(cudaStreamSynchronize(current.stream), "running earlier work");
  const std::lock_guard lock(current.reading_fault);
  if (current.fault->kind != Fault::None) {
    current.last_cause = cause_of(*current.fault);
    current.fault->kind = Fault::None;
    ++current.faults_found;
  }
  const int64_t all = current.faults_found + 1;
  TENON_CHECK(std::exchange(heard[current_device()], all) == all,
              "in an earlier operator on cuda:{}, {}; that operator's result is incomplete", current_device(),
              current.last_cause);
}

void check_launch() {
  ++counters.launches;
  check(cudaGetLastError(), "launching a kernel");
  await_old_collectives();
}

}  // namespace tenon::cuda
