// Collectives are queued like kernels. Only sums of gradients may run on a stream of their own, beside the
// backward pass, and only while the GPU has one communicator: several can deadlock unless all ranks run their
// operations in one order.

#include <array>

#include "core/src/device/collectives.h"
#include "nccl_api.h"
#include "nccl_watch.h"
#include "runtime.h"
#include "tenon/backend.h"
#include "tenon/factories.h"

namespace tenon::cuda {
namespace {

using detail::Combine;

void check_nccl(int status, const char* function) {
  TENON_CHECK(status == nccl::kSuccess, "{} failed: {}", function,
              TENON_NCCL_FUNCTION(GetErrorString)(status));
}

#define TENON_NCCL(Name, ...) check_nccl(TENON_NCCL_FUNCTION(Name)(__VA_ARGS__), "nccl" #Name)

// The calls that `queue` makes start together. A group left open would swallow every later collective, so it
// is ended after a failure too, and NCCL then drops what it holds.
void as_one_group(const auto& queue) {
  TENON_NCCL(GroupStart);
  try {
    queue();
  } catch (...) {
    TENON_NCCL_FUNCTION(GroupEnd)();
    throw;
  }
  TENON_NCCL(GroupEnd);
}

// For each GPU, those that a group still holds.
constinit std::array<std::atomic<int>, kMaxDevices> communicators_in_use = {};

class NcclPending final : public detail::Pending {
 public:
  NcclPending(const Tensor& values, cudaStream_t queue, std::string call)
      : values_(std::make_unique<Tensor>(values)), end_(queue), call_(std::move(call)) {}
  // The allocator would hand the memory to the main stream while the other may still write it.
  ~NcclPending() override {
    if (!awaited_) values_.release();  // NOLINT(bugprone-unused-return-value)
  }

  void poll() override {}
  void wait() override {
    const DeviceGuard guard(values_->device().index());
    end_.hold_back(stream());
    awaited_ = true;
    watch_collective(call_);
  }

 private:
  std::unique_ptr<Tensor> values_;
  Mark end_;
  std::string call_;
  bool awaited_ = false;
};

// The communicator is left to the end of the process, since destroying it waits for ranks that may have
// failed.
class NcclCollectives final : public detail::Collectives {
 public:
  NcclCollectives(int gpu, int rank, int size, const nccl::UniqueId& id) : gpu_(gpu) {
    const DeviceGuard guard(gpu_);
    TENON_NCCL(CommInitRank, &comm_, size, id, rank);
    watch_communicator(comm_);
    check(cudaStreamCreateWithFlags(&side_, cudaStreamNonBlocking), "creating a stream");
    ++communicators_in_use[gpu_];
  }
  ~NcclCollectives() override { --communicators_in_use[gpu_]; }

  void begin_call(const std::string& name) override { call_ = name; }
  bool sums_may_overlap() const override { return communicators_in_use[gpu_] == 1; }

  void all_reduce(const Tensor& values, Combine combine) override {
    on_main_stream([&] { reduce(values, combine, stream()); });
  }

  std::unique_ptr<detail::Pending> start_sum(const Tensor& values) override {
    const DeviceGuard guard(gpu_);
    check_not_aborted();
    cudaStream_t queue = stream();
    if (sums_may_overlap()) {
      Mark(queue).hold_back(side_);
      queue = side_;
    }
    reduce(values, Combine::Sum, queue);
    return std::make_unique<NcclPending>(values, queue, call_);
  }

  void broadcast(const Tensor& values, int root) override {
    on_main_stream([&] {
      TENON_NCCL(Broadcast, values.data_ptr(), values.data_ptr(), values.nbytes(), nccl::kBytes, root, comm_,
                 stream());
    });
  }

  void all_gather(const Tensor& gathered, const Tensor& own) override {
    on_main_stream([&] {
      TENON_NCCL(AllGather, own.data_ptr(), gathered.data_ptr(), own.nbytes(), nccl::kBytes, comm_, stream());
    });
  }

  // NCCL's own all-to-all takes only equal counts.
  void all_to_all(const detail::Shares& received, const detail::Shares& sent, int64_t row_bytes) override {
    auto* in = static_cast<char*>(received.tensor.data_ptr());
    const auto* out = static_cast<const char*>(sent.tensor.data_ptr());
    const auto send_and_receive = [&] {
      for (int peer = 0; peer < std::ssize(sent.rows); ++peer) {
        if (const int64_t bytes = sent.rows[peer] * row_bytes; bytes > 0) {
          TENON_NCCL(Send, std::exchange(out, out + bytes), bytes, nccl::kBytes, peer, comm_, stream());
        }
        if (const int64_t bytes = received.rows[peer] * row_bytes; bytes > 0) {
          TENON_NCCL(Recv, std::exchange(in, in + bytes), bytes, nccl::kBytes, peer, comm_, stream());
        }
      }
    };
    on_main_stream([&] { as_one_group(send_and_receive); });
  }

 private:
  void on_main_stream(const std::function<void()>& queue) const {
    const DeviceGuard guard(gpu_);
    check_not_aborted();
    queue();
    watch_collective(call_);
  }

  void reduce(const Tensor& values, Combine combine, cudaStream_t queue) const {
    const int floats = values.dtype() == kFloat32 ? nccl::kFloatData : nccl::kDoubleData;
    const int extreme = combine == Combine::Min ? nccl::kMin : nccl::kMax;
    TENON_NCCL(AllReduce, values.data_ptr(), values.data_ptr(), values.numel(),
               values.dtype() == kInt64 ? nccl::kInt64Data : floats,
               combine == Combine::Sum ? nccl::kSum : extreme, comm_, queue);
  }

  int gpu_;
  std::string call_;
  void* comm_ = nullptr;
  cudaStream_t side_ = nullptr;
};

}  // namespace

void add_nccl() {
  detail::backend_of(kCUDA).offer<detail::ConnectCollectives>(
      [](Device device, int rank, int size,
         const std::function<void(const Tensor&)>& broadcast) -> std::unique_ptr<detail::Collectives> {
        using namespace cuda;
        nccl::UniqueId id{};
        if (rank == 0) TENON_NCCL(GetUniqueId, &id);
        broadcast(from_blob(&id, {sizeof id}, kUInt8));
        return std::make_unique<NcclCollectives>(device.index(), rank, size, id);
      });
}

}  // namespace tenon::cuda
