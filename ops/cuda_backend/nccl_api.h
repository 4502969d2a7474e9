// The part of NCCL 2 that Tenon calls, so that building needs none of it. Where nccl.h exists, the tests'
// emulator compares these with it.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace tenon::cuda {

/// Loaded on first use.
void* nccl_function(const char* name);

#define TENON_NCCL_FUNCTION(Name) reinterpret_cast<nccl::Name*>(nccl_function("nccl" #Name))

namespace nccl {

struct UniqueId {
  char bytes[128];
};

inline constexpr int kSuccess = 0, kInProgress = 7;
inline constexpr int kBytes = 1, kInt64Data = 4, kFloatData = 7, kDoubleData = 8;
inline constexpr int kSum = 0, kMax = 2, kMin = 3;

using GetErrorString = const char*(int status);
using GetUniqueId = int(UniqueId* id);
using CommInitRank = int(void** comm, int size, UniqueId id, int rank);
using CommGetAsyncError = int(void* comm, int* error);
using CommAbort = int(void* comm);
using AllReduce = int(const void* in, void* out, size_t count, int type, int op, void* comm, cudaStream_t);
using Broadcast = int(const void* in, void* out, size_t count, int type, int root, void* comm, cudaStream_t);
using AllGather = int(const void* in, void* out, size_t count, int type, void* comm, cudaStream_t);
using Send = int(const void* in, size_t count, int type, int peer, void* comm, cudaStream_t);
using Recv = int(void* out, size_t count, int type, int peer, void* comm, cudaStream_t);
using GroupStart = int();
using GroupEnd = int();

}  // namespace nccl
}  // namespace tenon::cuda
