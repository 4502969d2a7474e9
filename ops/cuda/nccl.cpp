// Sums of gradients run on a stream of their own, beside the backward pass. Everything else is queued like a
// kernel.

#include "collectives.h"
#include "nccl_api.h"
#include "runtime.h"
#include "tenon/factories.h"

namespace tenon::cuda {
namespace {

using detail::Combine;

void check_nccl(int status, const char* function) {
  TENON_CHECK(status == nccl::kSuccess, "{} failed: {}", function,
              reinterpret_cast<nccl::GetErrorString*>(nccl_function("ncclGetErrorString"))(status));
}

#define TENON_NCCL(Name, ...) \
  check_nccl(reinterpret_cast<nccl::Name*>(nccl_function("nccl" #Name))(__VA_ARGS__), "nccl" #Name)

// The calls that `queue` makes start together. A group left open would swallow every later collective, so it
// is ended after a failure too, and NCCL then drops what it holds.
void as_one_group(const auto& queue) {
  TENON_NCCL(GroupStart);
  try {
    queue();
  } catch (...) {
    reinterpret_cast<nccl::GroupEnd*>(nccl_function("ncclGroupEnd"))();
    throw;
  }
  TENON_NCCL(GroupEnd);
}

// A place in a stream's queue.
class Mark {
 public:
  explicit Mark(cudaStream_t stream) {
    check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "creating an event");
    check(cudaEventRecord(event_, stream), "recording an event");
  }
  Mark(const Mark&) = delete;
  Mark& operator=(const Mark&) = delete;
  ~Mark() { cudaEventDestroy(event_); }

  void hold_back(cudaStream_t stream) const {
    check(cudaStreamWaitEvent(stream, event_, 0), "ordering streams");
  }

 private:
  cudaEvent_t event_ = nullptr;
};

class NcclPending final : public detail::Pending {
 public:
  NcclPending(const Tensor& values, cudaStream_t side)
      : values_(std::make_unique<Tensor>(values)), end_(side) {}
  // The allocator would hand the memory to the main stream while the other may still write it.
  ~NcclPending() override {
    if (!awaited_) values_.release();  // NOLINT(bugprone-unused-return-value)
  }

  void poll() override {}
  void wait() override {
    const DeviceGuard guard(values_->device().index());
    end_.hold_back(stream());
    awaited_ = true;
  }

 private:
  std::unique_ptr<Tensor> values_;
  Mark end_;
  bool awaited_ = false;
};

// The communicator is left to the end of the process, since destroying it waits for ranks that may have
// failed.
class NcclCollectives final : public detail::Collectives {
 public:
  NcclCollectives(int gpu, int rank, int size, const nccl::UniqueId& id) : gpu_(gpu) {
    const DeviceGuard guard(gpu_);
    TENON_NCCL(CommInitRank, &comm_, size, id, rank);
    check(cudaStreamCreateWithFlags(&side_, cudaStreamNonBlocking), "creating a stream");
  }

  void all_reduce(const Tensor& values, Combine combine) override {
    const DeviceGuard guard(gpu_);
    reduce(values, combine, stream());
  }

  std::unique_ptr<detail::Pending> start_sum(const Tensor& values) override {
    const DeviceGuard guard(gpu_);
    Mark(stream()).hold_back(side_);
    reduce(values, Combine::Sum, side_);
    return std::make_unique<NcclPending>(values, side_);
  }

  void broadcast(const Tensor& values, int root) override {
    const DeviceGuard guard(gpu_);
    TENON_NCCL(Broadcast, values.data_ptr(), values.data_ptr(), values.nbytes(), nccl::kBytes, root, comm_,
               stream());
  }

  void all_gather(const Tensor& gathered, const Tensor& own) override {
    const DeviceGuard guard(gpu_);
    TENON_NCCL(AllGather, own.data_ptr(), gathered.data_ptr(), own.nbytes(), nccl::kBytes, comm_, stream());
  }

  // NCCL's own all-to-all takes only equal counts.
  void all_to_all(const detail::Shares& received, const detail::Shares& sent, int64_t row_bytes) override {
    const DeviceGuard guard(gpu_);
    auto* in = static_cast<char*>(received.tensor.data_ptr());
    const auto* out = static_cast<const char*>(sent.tensor.data_ptr());
    as_one_group([&] {
      for (int peer = 0; peer < std::ssize(sent.rows); ++peer) {
        if (const int64_t bytes = sent.rows[peer] * row_bytes; bytes > 0) {
          TENON_NCCL(Send, std::exchange(out, out + bytes), bytes, nccl::kBytes, peer, comm_, stream());
        }
        if (const int64_t bytes = received.rows[peer] * row_bytes; bytes > 0) {
          TENON_NCCL(Recv, std::exchange(in, in + bytes), bytes, nccl::kBytes, peer, comm_, stream());
        }
      }
    });
  }

 private:
  void reduce(const Tensor& values, Combine combine, cudaStream_t queue) const {
    const int floats = values.dtype() == kFloat32 ? nccl::kFloatData : nccl::kDoubleData;
    const int extreme = combine == Combine::Min ? nccl::kMin : nccl::kMax;
    TENON_NCCL(AllReduce, values.data_ptr(), values.data_ptr(), values.numel(),
               values.dtype() == kInt64 ? nccl::kInt64Data : floats,
               combine == Combine::Sum ? nccl::kSum : extreme, comm_, queue);
  }

  int gpu_;
  void* comm_ = nullptr;
  cudaStream_t side_ = nullptr;
};

}  // namespace
}  // namespace tenon::cuda

std::unique_ptr<tenon::detail::Collectives> tenon::detail::connect_nccl(
    Device device, int rank, int size, const std::function<void(const Tensor&)>& broadcast) {
  using namespace cuda;
  nccl::UniqueId id{};
  if (rank == 0) TENON_NCCL(GetUniqueId, &id);
  broadcast(from_blob(&id, {sizeof id}, kUInt8));
  return std::make_unique<NcclCollectives>(device.index(), rank, size, id);
}
