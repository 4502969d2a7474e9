// The functions of NCCL that Tenon calls. Ranks pass their bytes as files in the working folder, and each
// call runs its stream at once, since another rank may be waiting for it. So this checks what is sent and
// where, but not the order of streams.

#include "ops/cuda_backend/nccl_api.h"

#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <thread>
#include <vector>

#include "emulator.h"
#include "nccl_trouble.h"
#include "signatures.h"
#include "tenon/error.h"

#if __has_include(<nccl.h>)
#include <nccl.h>
#endif

namespace tenon::cuda::nccl {
namespace {

constexpr int kInvalidArgument = 4;
constexpr int kRemoteError = 6;

#if NCCL_MAJOR == 2
static_assert(sizeof(UniqueId) == sizeof(ncclUniqueId) && kSuccess == ncclSuccess && kBytes == ncclUint8 &&
              kInt64Data == ncclInt64 && kFloatData == ncclFloat32 && kDoubleData == ncclFloat64 &&
              kInProgress == ncclInProgress && kSum == ncclSum && kMax == ncclMax && kMin == ncclMin);

#define TENON_CHECK_SIGNATURE(Name, ours) static_assert(emulator::kCalledAlike<decltype(::nccl##Name), Name>);
#else
#define TENON_CHECK_SIGNATURE(Name, ours)
#endif

struct Comm {
  void send(int peer, const void* bytes, size_t count) {
    const std::string path = detail::message("{}-{}-{}-{}", {id, rank, peer, sent[peer]++});
    std::ofstream(path + ".partial", std::ios::binary)
        .write(static_cast<const char*>(bytes), static_cast<int64_t>(count));
    std::filesystem::rename(path + ".partial", path);
  }

  void receive(int peer, void* bytes, size_t count) {
    const std::string path = detail::message("{}-{}-{}-{}", {id, peer, rank, received[peer]++});
    while (!std::filesystem::exists(path)) std::this_thread::sleep_for(std::chrono::microseconds(200));
    if (std::filesystem::file_size(path) != count)
      throw emulator::KernelFault("NCCL's ranks disagree on a size");
    // The system's read would not see that the pages are a GPU's.
    std::vector<char> staged(count);
    std::ifstream(path, std::ios::binary).read(staged.data(), static_cast<int64_t>(count));
    std::memcpy(bytes, staged.data(), count);
    std::filesystem::remove(path);
  }

  void all_gather(const void* in, void* out, size_t count) {
    for (int peer = 0; peer < size; ++peer) send(peer, in, count);
    for (int peer = 0; peer < size; ++peer) receive(peer, static_cast<char*>(out) + peer * count, count);
  }

  std::string id;
  int rank;
  int size;
  std::map<int, int> sent = {};
  std::map<int, int> received = {};
  bool aborted = false;
};

struct Buffer {
  const void* first;
  size_t bytes;
};

int run(const Comm& comm, cudaStream_t stream, std::initializer_list<Buffer> buffers,
        const std::function<void()>& work) {
  for (const Buffer& buffer : buffers) {
    if (buffer.bytes > 0 && !emulator::is_device_memory(buffer.first, buffer.bytes)) return kInvalidArgument;
  }
  if (!emulator::is_current(stream) || comm.aborted) return kInvalidArgument;
  if (emulator::stuck_communicator != nullptr) return kSuccess;
  if (emulator::nccl_trouble != emulator::NcclTrouble::None) {
    emulator::stuck_communicator = &comm;
    return cudaStreamSynchronize(stream) == cudaSuccess ? kSuccess : kInvalidArgument;
  }
  emulator::queue(stream, work);
  return cudaStreamSynchronize(stream) == cudaSuccess ? kSuccess : kInvalidArgument;
}

const char* error_text(int status) { return status == kRemoteError ? "network error" : "invalid argument"; }

int unique_id(UniqueId* id) {
  static int made = 0;
  std::snprintf(id->bytes, sizeof id->bytes, "emulated-nccl-%d-%d", getpid(), made++);
  return kSuccess;
}

int init_rank(void** comm, int size, UniqueId id, int rank) {
  *comm = new Comm{id.bytes, rank, size};
  return kSuccess;
}

int async_error(void* comm, int* error) {
  const bool broken =
      comm == emulator::stuck_communicator && emulator::nccl_trouble == emulator::NcclTrouble::BrokenLink;
  *error = broken ? kRemoteError : kSuccess;
  return static_cast<Comm*>(comm)->aborted ? kInvalidArgument : kSuccess;
}

int abort_communicator(void* comm) {
  static_cast<Comm*>(comm)->aborted = true;
  if (comm == emulator::stuck_communicator) emulator::stuck_communicator = nullptr;
  return kSuccess;
}

template <class T>
int reduce(const void* in, void* out, size_t count, int op, Comm& comm, cudaStream_t stream) {
  return run(comm, stream, {{in, count * sizeof(T)}, {out, count * sizeof(T)}}, [&] {
    std::vector<T> all(count * comm.size);
    if (count > 0) comm.all_gather(in, all.data(), count * sizeof(T));
    for (size_t i = 0; i < all.size(); ++i) {
      T& result = static_cast<T*>(out)[i % count];
      const T extreme = op == kMin ? std::min(result, all[i]) : std::max(result, all[i]);
      result = i < count ? all[i] : op == kSum ? result + all[i] : extreme;
    }
  });
}

int all_reduce(const void* in, void* out, size_t count, int type, int op, void* comm, cudaStream_t stream) {
  const auto typed = type == kInt64Data   ? reduce<int64_t>
                     : type == kFloatData ? reduce<float>
                                          : reduce<double>;
  return typed(in, out, count, op, *static_cast<Comm*>(comm), stream);
}

int broadcast(const void* in, void* out, size_t count, int /*type*/, int root, void* handle,
              cudaStream_t stream) {
  auto* comm = static_cast<Comm*>(handle);
  return run(*comm, stream, {{in, count}, {out, count}}, [&] {
    for (int peer = 0; count > 0 && comm->rank == root && peer < comm->size; ++peer)
      comm->send(peer, in, count);
    if (count > 0) comm->receive(root, out, count);
  });
}

int all_gather(const void* in, void* out, size_t count, int /*type*/, void* handle, cudaStream_t stream) {
  auto& comm = *static_cast<Comm*>(handle);
  return run(comm, stream, {{in, count}, {out, count * comm.size}}, [&] { comm.all_gather(in, out, count); });
}

// Outside a group, a send and a receive between the same two ranks would wait for each other.
bool in_group = false;
std::vector<std::function<int()>> receives;

int send(const void* in, size_t count, int /*type*/, int peer, void* comm, cudaStream_t stream) {
  if (!in_group) return kInvalidArgument;
  return run(*static_cast<Comm*>(comm), stream, {{in, count}},
             [&] { static_cast<Comm*>(comm)->send(peer, in, count); });
}

int receive(void* out, size_t count, int /*type*/, int peer, void* comm, cudaStream_t stream) {
  receives.emplace_back([=] {
    return run(*static_cast<Comm*>(comm), stream, {{out, count}},
               [&] { static_cast<Comm*>(comm)->receive(peer, out, count); });
  });
  return in_group ? kSuccess : kInvalidArgument;
}

int start_group() { return std::exchange(in_group, true) ? kInvalidArgument : kSuccess; }

int end_group() {
  int status = std::exchange(in_group, false) ? kSuccess : kInvalidArgument;
  for (const auto& deferred : std::exchange(receives, {})) status |= deferred();
  return status;
}

}  // namespace
}  // namespace tenon::cuda::nccl

// Only a collective can hold up an emulated stream. Any other work is done as soon as the host asks.
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return tenon::cuda::emulator::stuck_communicator != nullptr ? cudaErrorNotReady
                                                              : cudaStreamSynchronize(stream);
}

#define TENON_FOR_EACH_FUNCTION(X)  \
  X(GetErrorString, error_text)     \
  X(GetUniqueId, unique_id)         \
  X(CommInitRank, init_rank)        \
  X(CommGetAsyncError, async_error) \
  X(CommAbort, abort_communicator)  \
  X(AllReduce, all_reduce)          \
  X(Broadcast, broadcast)           \
  X(AllGather, all_gather)          \
  X(Send, nccl::send)               \
  X(Recv, receive)                  \
  X(GroupStart, start_group)        \
  X(GroupEnd, end_group)

void* tenon::cuda::nccl_function(const char* name) {
  using namespace nccl;
  TENON_FOR_EACH_FUNCTION(TENON_CHECK_SIGNATURE)
#define TENON_ENTRY(Name, ours) {"nccl" #Name, reinterpret_cast<void*>(static_cast<Name*>(ours))},
  static const std::map<std::string, void*> kFunctions = {TENON_FOR_EACH_FUNCTION(TENON_ENTRY)};
  return kFunctions.at(name);
}
