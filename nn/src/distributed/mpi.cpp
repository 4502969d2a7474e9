// Open MPI, loaded only under a launcher: linking it would cost every program 2 ms and a dependency.

#include <dlfcn.h>
#include <unistd.h>

#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <climits>
#include <cstdlib>

#include "group_state.h"
#include "tenon/factories.h"

namespace tenon::detail {
namespace {

void* mpi_symbol(const char* name) {
  static void* const library = [] {
    // Its plug-ins look for its symbols in the global scope. Versions 3 to 5 share this name.
    for (const char* path : {"libmpi.so.40", TENON_MPI_LIBRARY}) {
      if (void* handle = dlopen(path, RTLD_NOW | RTLD_GLOBAL)) return handle;
    }
    TENON_FAIL("cannot load Open MPI: {}", dlerror());
  }();
  void* symbol = dlsym(library, name);
  TENON_CHECK(symbol, "this Open MPI has no {}", name);
  return symbol;
}

#define TENON_MPI_SYMBOL(Type, name)               \
  [] {                                             \
    static void* const symbol = mpi_symbol(#name); \
    return reinterpret_cast<Type>(symbol);         \
  }()
// Constants such as MPI_FLOAT are addresses in the library.
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL TENON_MPI_SYMBOL
#define TENON_MPI(function, ...) \
  check(TENON_MPI_SYMBOL(decltype(&function), function)(__VA_ARGS__), #function)

// MPI counts in ints.
constexpr int64_t kMostAtOnce = int64_t{1} << 30;

bool finished = false;

void check(int status, const char* function) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  TENON_MPI_SYMBOL(decltype(&MPI_Error_string), MPI_Error_string)(status, text, &length);
  TENON_FAIL("{} failed: {}", function, text);
}

int as_int(int64_t count, const char* of_what) {
  TENON_CHECK(count <= INT_MAX, "MPI cannot move {} {} at once", count, of_what);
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

template <class Call>
void in_pieces(const Tensor& values, int64_t unit_bytes, const Call& call) {
  const int64_t units = values.nbytes() / unit_bytes;
  for (int64_t first = 0; first < units; first += kMostAtOnce) {
    call(static_cast<char*>(values.data_ptr()) + first * unit_bytes,
         static_cast<int>(std::min(kMostAtOnce, units - first)));
  }
}

// The second halves of reductions begin whenever the first ones end, but must begin in one order on all
// ranks. So they take turns, in a communicator of their own.
struct SecondHalves {
  MPI_Comm comm = nullptr;
  int64_t promised = 0;
  int64_t begun = 0;
};

// Each rank gets one slice from every rank, adds them up, and sends the sum to all. Open MPI's own Iallreduce
// works in place only by a tree, in which one rank adds everything while the others wait.
class MpiSum final : public Pending {
 public:
  MpiSum(MPI_Comm comm, SecondHalves& turns, int rank, int ranks, const Tensor& values)
      : turns_(turns), turn_(turns.promised++), rank_(rank) {
    buffers_->values = values.view({ranks, -1});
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
    TENON_MPI(MPI_Wait, &request_, MPI_STATUS_IGNORE);
    if (turns_.begun == turn_) share_sum();
    TENON_MPI(MPI_Wait, &request_, MPI_STATUS_IGNORE);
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
  std::unique_ptr<Buffers> buffers_ = std::make_unique<Buffers>();
  MPI_Request null_request_ = MPI_REQUEST_NULL;
  MPI_Request request_ = null_request_;
};

struct CountsAndStarts {
  explicit CountsAndStarts(IntArrayRef rows) {
    int64_t start = 0;
    for (const int64_t count : rows) {
      counts.push_back(as_int(count, "rows"));
      starts.push_back(as_int(std::exchange(start, start + count), "rows"));
    }
  }
  std::vector<int> counts;
  std::vector<int> starts;
};

class MpiCommunicator final : public Communicator {
 public:
  explicit MpiCommunicator(MPI_Comm comm) : comm_(comm) {
    TENON_MPI(MPI_Comm_set_errhandler, comm, MPI_ERRORS_RETURN);
    TENON_MPI(MPI_Comm_rank, comm, &rank_);
    TENON_MPI(MPI_Comm_size, comm, &size_);
    TENON_MPI(MPI_Comm_dup, comm, &second_halves_.comm);
  }
  ~MpiCommunicator() override {
    if (finished) return;
    free_(&comm_);
    free_(&second_halves_.comm);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  std::unique_ptr<Communicator> split(int colour) override {
    MPI_Comm part{};
    TENON_MPI(MPI_Comm_split, comm_, colour, rank_, &part);
    return std::make_unique<MpiCommunicator>(part);
  }
  std::unique_ptr<Communicator> split_by_machine() override {
    MPI_Comm part{};
    TENON_MPI(MPI_Comm_split_type, comm_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &part);
    return std::make_unique<MpiCommunicator>(part);
  }

  void all_reduce(const Tensor& values, Combine combine) override {
    in_pieces(values, values.element_size(), [&](void* piece, int count) {
      TENON_MPI(MPI_Allreduce, MPI_IN_PLACE, piece, count, type_of(values.dtype()), op_of(combine), comm_);
    });
  }
  std::unique_ptr<Pending> start_sum(const Tensor& values) override {
    return std::make_unique<MpiSum>(comm_, second_halves_, rank_, size_, values);
  }
  void broadcast(const Tensor& values, int root) override {
    in_pieces(values, 1,
              [&](void* piece, int count) { TENON_MPI(MPI_Bcast, piece, count, MPI_BYTE, root, comm_); });
  }
  void all_gather(const Tensor& gathered, const Tensor& own) override {
    const int bytes = as_int(own.nbytes(), "bytes");
    TENON_MPI(MPI_Allgather, own.data_ptr(), bytes, MPI_BYTE, gathered.data_ptr(), bytes, MPI_BYTE, comm_);
  }
  void all_to_all(const Shares& received, const Shares& sent, int64_t row_bytes) override {
    const CountsAndStarts in(received.rows);
    const CountsAndStarts out(sent.rows);
    MPI_Datatype row{};
    TENON_MPI(MPI_Type_contiguous, as_int(row_bytes, "bytes"), MPI_BYTE, &row);
    TENON_MPI(MPI_Type_commit, &row);
    TENON_MPI(MPI_Alltoallv, sent.tensor.data_ptr(), out.counts.data(), out.starts.data(), row,
              received.tensor.data_ptr(), in.counts.data(), in.starts.data(), row, comm_);
    TENON_MPI(MPI_Type_free, &row);
  }

 private:
  MPI_Comm comm_;
  SecondHalves second_halves_;
  int rank_ = 0;
  int size_ = 0;
  decltype(&MPI_Comm_free) free_ = TENON_MPI_SYMBOL(decltype(&MPI_Comm_free), MPI_Comm_free);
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
  finished = true;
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
  MPI_Comm own{};
  TENON_MPI(MPI_Comm_dup, MPI_COMM_WORLD, &own);
  auto all = std::make_unique<MpiCommunicator>(own);
  // Under another MPI's launcher, each process would take itself for the only one.
  const char* started = std::getenv("PMI_SIZE");
  TENON_CHECK(started == nullptr || started == std::to_string(all->size()),
              "{} processes were started, but Open MPI joined {}; use its own mpirun, or srun --mpi=pmix",
              started, all->size());
  return all;
}

}  // namespace tenon::detail

bool tenon::distributed::is_available() { return true; }
