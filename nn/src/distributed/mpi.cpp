// The collectives on CPU tensors. MPI's blocking ones can have no deadline, and Open MPI's non-blocking
// reduction works in place only by a tree, in which one rank adds everything while the others wait. So most
// are composed here from messages between pairs of ranks.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cstdlib>
#include <numeric>

#include "core/src/tensor/raw_tensor.h"
#include "group_state.h"
#include "mpi_deadline.h"
#include "tenon/factories.h"

namespace tenon::detail {
namespace {

// A reduction of at most this many bytes, from each rank and from all together, gathers them, which takes
// half as many rounds.
constexpr int64_t kMostGatheredBytesEach = 2 << 10;
constexpr int64_t kMostGatheredBytes = 16 << 10;

int as_int(int64_t count, const char* of_what) {
  TENON_CHECK(count <= INT_MAX, "MPI cannot transfer {} {} at once; the limit for one call is 2^31 - 1",
              count, of_what);
  return static_cast<int>(count);
}

MPI_Datatype type_of(Dtype dtype) {
  if (dtype == kInt64) return MPI_INT64_T;
  return dtype == kFloat32 ? MPI_FLOAT : MPI_DOUBLE;
}

MPI_Op op_of(Combine combine) {
  if (combine == Combine::Sum) return MPI_SUM;
  return combine == Combine::Min ? MPI_MIN : MPI_MAX;
}

using Bytes = std::span<char>;

Bytes bytes_of(const Tensor& tensor) { return {host_bytes(tensor), static_cast<size_t>(tensor.nbytes())}; }

// In one call, the C library would write a large copy past the caches, which measures slower here.
void copy_bytes(Bytes to, Bytes from) {
  constexpr size_t kBytesAtOnce = 128 << 10;
  for (size_t offset = 0; to.data() != from.data() && offset < from.size(); offset += kBytesAtOnce)
    std::copy_n(&from[offset], std::min(kBytesAtOnce, from.size() - offset), &to[offset]);
}

// Calls `visit(offset, count)` for each piece.
void in_pieces(Bytes bytes, const auto& visit) {
  for (int64_t offset = 0; offset < std::ssize(bytes); offset += mpi_piece_bytes)
    visit(offset, static_cast<int>(std::min(mpi_piece_bytes, std::ssize(bytes) - offset)));
}

void combine_into(Bytes result, const char* terms, Dtype dtype, Combine combine) {
  in_pieces(result, [&](int64_t offset, int count) {
    TENON_MPI(MPI_Reduce_local, terms + offset, &result[offset],
              static_cast<int>(count / element_size(dtype)), type_of(dtype), op_of(combine));
  });
}

// The first units of a tensor, cut into one block for each rank as evenly as can be.
struct Blocks {
  // The bytes of `count` blocks from `first` on. They wrap round the end, so they may lie in two ranges.
  std::array<Bytes, 2> run(int first, int count) const {
    const auto start = [&](int block) { return units * block / ranks * unit_bytes; };
    const int end = std::min(first + count, ranks);
    return {bytes_of(tensor).subspan(start(first), start(end) - start(first)),
            bytes_of(tensor).first(start(first + count - end))};
  }

  const Tensor& tensor;
  int64_t units;
  int64_t unit_bytes;
  int ranks;
};

// The second halves of reductions begin whenever the first ones end, but must begin in one order on all
// ranks. So they take turns, in a communicator of their own.
struct SecondHalves {
  MPI_Comm comm = nullptr;
  int64_t promised = 0;
  int64_t begun = 0;
};

// A sum that runs beside other work. Each rank gets one slice from every rank, adds them up, and sends the
// sum to all.
class MpiSum final : public Pending {
 public:
  MpiSum(MPI_Comm comm, SecondHalves& turns, int rank, AwaitedCall call, const Tensor& values)
      : turns_(turns), turn_(turns.promised++), rank_(rank), call_(std::move(call)) {
    buffers_->values = values.view({std::ssize(call_.ranks), -1});
    buffers_->terms = empty_like(buffers_->values);
    TENON_MPI(MPI_Ialltoall, values.data_ptr(), count(), type_of(values.dtype()), buffers_->terms.data_ptr(),
              count(), type_of(values.dtype()), comm, &request_);
  }
  // A request cannot be cancelled, so MPI keeps the memory of one that was never awaited.
  ~MpiSum() override {
    if (request_ != null_request_) buffers_.release();  // NOLINT(bugprone-unused-return-value)
  }

  void poll() override {
    int done = 0;
    TENON_MPI(MPI_Test, &request_, &done, MPI_STATUS_IGNORE);
    if (done != 0 && turns_.begun == turn_) share_sum();
  }
  void wait() override {
    await_requests({&request_, 1}, call_, {});
    if (turns_.begun == turn_) share_sum();
    await_requests({&request_, 1}, call_, {});
  }

 private:
  struct Buffers {
    Tensor values;
    Tensor terms;
  };

  int count() const { return as_int(buffers_->values.size(1), "elements"); }

  void share_sum() {
    const Tensor& values = buffers_->values;
    const Tensor own = values[rank_];
    for (int64_t rank = 0; rank < values.size(0); ++rank) {
      if (rank != rank_) own.add_(buffers_->terms[rank]);
    }
    buffers_->terms.reset();
    ++turns_.begun;
    TENON_MPI(MPI_Iallgather, MPI_IN_PLACE, 0, MPI_BYTE, values.data_ptr(), count(), type_of(values.dtype()),
              turns_.comm, &request_);
  }

  SecondHalves& turns_;
  int64_t turn_;
  int rank_;
  AwaitedCall call_;
  std::unique_ptr<Buffers> buffers_ = std::make_unique<Buffers>();
  MPI_Request null_request_ = MPI_REQUEST_NULL;
  MPI_Request request_ = null_request_;
};

std::vector<int> world_ranks_of(MPI_Comm comm, int size) {
  MPI_Group own{};
  MPI_Group world{};
  TENON_MPI(MPI_Comm_group, comm, &own);
  TENON_MPI(MPI_Comm_group, MPI_COMM_WORLD, &world);
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  std::vector<int> in_world(size);
  TENON_MPI(MPI_Group_translate_ranks, own, size, ranks.data(), world, in_world.data());
  TENON_MPI(MPI_Group_free, &own);
  TENON_MPI(MPI_Group_free, &world);
  return in_world;
}

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator(MPI_Comm comm, std::string name) : comm_(comm) {
    TENON_MPI(MPI_Comm_set_errhandler, comm, MPI_ERRORS_RETURN);
    TENON_MPI(MPI_Comm_rank, comm, &rank_);
    TENON_MPI(MPI_Comm_size, comm, &size_);
    TENON_MPI(MPI_Comm_dup, comm, &second_halves_.comm);
    call_.group_name = std::move(name);
    call_.ranks = world_ranks_of(comm, size_);
  }
  ~MpiCommunicator() override {
    try {
      int finalized = 0;
      TENON_MPI_SYMBOL(decltype(&MPI_Finalized), MPI_Finalized)(&finalized);
      if (finalized != 0) return;
      TENON_MPI(MPI_Comm_free, &comm_);
      TENON_MPI(MPI_Comm_free, &second_halves_.comm);
    } catch (...) {  // NOLINT(bugprone-empty-catch): where MPI may not be called, it keeps the communicators
    }
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  std::unique_ptr<Communicator> split(int colour) override {
    MPI_Comm part{};
    TENON_MPI(MPI_Comm_split, comm_, colour, rank_, &part);
    return std::make_unique<MpiCommunicator>(part, message("{}.{}", {call_.group_name, ++splits_}));
  }
  std::unique_ptr<Communicator> split_by_machine() override {
    MPI_Comm part{};
    TENON_MPI(MPI_Comm_split_type, comm_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &part);
    return std::make_unique<MpiCommunicator>(part, "machine");
  }

  void begin_call(const std::string& name) override { call_.name = name; }
  std::string describe_call() const override { return call_.describe(); }
  void drop_deadline() override { call_.has_deadline = false; }

  // Each round doubles the number of ranks whose least and greatest number this one knows.
  bool all_give(uint64_t number) override {
    auto* const extremes = reinterpret_cast<uint64_t*>(host_bytes(scratch_));
    extremes[0] = extremes[1] = number;
    constexpr size_t kBytes = 2 * sizeof number;
    for (int distance = 1; distance < size_; distance *= 2) {
      send({host_bytes(scratch_), kBytes}, behind(distance));
      receive({host_bytes(scratch_) + kBytes, kBytes}, ahead(distance));
      finish({&scratch_});
      extremes[0] = std::min(extremes[0], extremes[2]);
      extremes[1] = std::max(extremes[1], extremes[3]);
    }
    return extremes[0] == extremes[1];
  }

  // Either way, every rank gets the same bits.
  void all_reduce(const Tensor& values, Combine combine) override {
    const Bytes result = bytes_of(values);
    if (std::ssize(result) > std::min(kMostGatheredBytesEach, kMostGatheredBytes / size_)) {
      const Blocks blocks{values, values.numel(), values.element_size(), size_};
      reduce_blocks(blocks, combine);
      return share_blocks(blocks, 1);
    }
    all_gather(scratch_, values);
    char* const all = host_bytes(scratch_);
    copy_bytes(result, {all, result.size()});
    for (int rank = 1; rank < size_; ++rank)
      combine_into(result, all + rank * result.size(), values.dtype(), combine);
  }
  std::unique_ptr<Pending> start_sum(const Tensor& values) override {
    return std::make_unique<MpiSum>(comm_, second_halves_, rank_, call_, values);
  }
  void broadcast(const Tensor& values, int root) override {
    in_pieces(bytes_of(values), [&](int64_t offset, int count) {
      TENON_MPI(MPI_Ibcast, host_bytes(values) + offset, count, MPI_BYTE, root, comm_,
                &requests_.emplace_back());
    });
    finish({&values});
  }
  void all_gather(const Tensor& gathered, const Tensor& own) override {
    const Blocks blocks{gathered, size_, own.nbytes(), size_};
    // The first round sends the original, which another core reads faster than a fresh copy.
    if (size_ > 1) {
      send(bytes_of(own), behind(1));
      receive(blocks.run(ahead(1), 1)[0], ahead(1));
    }
    copy_bytes(blocks.run(rank_, 1)[0], bytes_of(own));
    finish({&gathered, &own});
    share_blocks(blocks, 2);
  }
  void all_to_all(const Shares& received, const Shares& sent, int64_t row_bytes) override {
    Bytes in = bytes_of(received.tensor);
    Bytes out = bytes_of(sent.tensor);
    const auto take = [&](Bytes& rest, int64_t rows) {
      return std::exchange(rest, rest.subspan(rows * row_bytes)).first(rows * row_bytes);
    };
    std::pair<Bytes, Bytes> own;
    for (int peer = 0; peer < size_; ++peer) {
      const Bytes from_peer = take(in, received.rows[peer]);
      const Bytes for_peer = take(out, sent.rows[peer]);
      if (peer == rank_) {
        own = {from_peer, for_peer};
      } else {
        send(for_peer, peer);
        receive(from_peer, peer);
      }
    }
    copy_bytes(own.first, own.second);
    finish({&received.tensor, &sent.tensor});
  }

 private:
  void send(Bytes bytes, int peer) {
    in_pieces(bytes, [&](int64_t offset, int count) {
      TENON_MPI(MPI_Isend, &bytes[offset], count, MPI_BYTE, peer, 0, comm_, &requests_.emplace_back());
    });
  }
  void receive(Bytes bytes, int peer) {
    in_pieces(bytes, [&](int64_t offset, int count) {
      TENON_MPI(MPI_Irecv, &bytes[offset], count, MPI_BYTE, peer, 0, comm_, &requests_.emplace_back());
    });
  }
  // Waits for the requests made so far.
  void finish(std::initializer_list<const Tensor*> buffers) {
    await_requests(requests_, call_, buffers);
    requests_.clear();
  }

  int ahead(int distance) const { return (rank_ + distance) % size_; }
  int behind(int distance) const { return (rank_ + size_ - distance) % size_; }

  // Gives every rank the block that each holds, by Bruck's algorithm: a rank has a run of blocks that starts
  // at its own, at first `held` long, and each round doubles it.
  void share_blocks(const Blocks& blocks, int held) {
    for (int distance = held; distance < size_; distance *= 2) {
      const int count = std::min(distance, size_ - distance);
      for (const Bytes range : blocks.run(rank_, count)) send(range, behind(distance));
      for (const Bytes range : blocks.run(ahead(distance), count)) receive(range, ahead(distance));
      finish({&blocks.tensor});
    }
  }

  // The same rounds in reverse, which leave each rank its own block of the result.
  void reduce_blocks(const Blocks& blocks, Combine combine) {
    const Tensor& values = blocks.tensor;
    for (auto distance = static_cast<int>(std::bit_floor(size_ - 1U)); distance > 0; distance /= 2) {
      const int count = std::min(distance, size_ - distance);
      const auto [head, tail] = blocks.run(rank_, count);
      const int64_t term_bytes = std::ssize(head) + std::ssize(tail);
      const Tensor terms = term_bytes <= kMostGatheredBytes ? scratch_ : allocate({term_bytes}, kUInt8);
      for (const Bytes range : blocks.run(ahead(distance), count)) send(range, ahead(distance));
      receive(bytes_of(terms).first(head.size()), behind(distance));
      receive(bytes_of(terms).subspan(head.size(), tail.size()), behind(distance));
      finish({&values, &terms});
      combine_into(head, host_bytes(terms), values.dtype(), combine);
      combine_into(tail, host_bytes(terms) + head.size(), values.dtype(), combine);
    }
  }

  MPI_Comm comm_;
  SecondHalves second_halves_;
  int rank_ = 0;
  int size_ = 0;
  int splits_ = 0;
  AwaitedCall call_;
  std::vector<MPI_Request> requests_;
  Tensor scratch_ = allocate({kMostGatheredBytes}, kUInt8);
};

struct Leave {
  bool (*may_finish)();
  pid_t process;  // a forked child is no rank
  decltype(&MPI_Finalize) finalize;
};

// MPI_Finalize waits for every rank, so a rank that has failed would hang the job in it.
void take_leave(int status, void* context) {
  const Leave& leave = *static_cast<Leave*>(context);
  if (status == 0 && leave.process == getpid() && leave.may_finish()) leave.finalize();
  close_mpi("the program is ending");
}

}  // namespace

std::unique_ptr<Communicator> start_mpi(bool (*may_finish)()) {
  // From mpirun, and from srun with each of its two protocols. Without a launcher MPI_Init would take 0.3 s.
  if (!std::getenv("OMPI_COMM_WORLD_SIZE") && !std::getenv("PMIX_RANK") && !std::getenv("PMI_RANK"))
    return nullptr;
  int started_by_program = 0;
  TENON_MPI(MPI_Initialized, &started_by_program);
  if (started_by_program == 0) {
    int provided = 0;
    TENON_MPI(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    static Leave leave{may_finish, getpid(), TENON_MPI_SYMBOL(decltype(&MPI_Finalize), MPI_Finalize)};
    on_exit(take_leave, &leave);
  }
  learn_mpi_thread_level();
  start_reports();
  MPI_Comm own{};
  TENON_MPI(MPI_Comm_dup, MPI_COMM_WORLD, &own);
  auto all = std::make_unique<MpiCommunicator>(own, "world");
  // Under another MPI's launcher, each process would take itself for the only one.
  const char* started = std::getenv("PMI_SIZE");
  TENON_CHECK(started == nullptr || started == std::to_string(all->size()),
              "{} processes were started, but Open MPI joined {}; use its own mpirun, or srun --mpi=pmix",
              started, all->size());
  return all;
}

}  // namespace tenon::detail

bool tenon::distributed::is_available() { return true; }
