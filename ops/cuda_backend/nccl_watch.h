// Note [Watching NCCL]: a collective is queued like a kernel, and if a link breaks or a rank stops, it never
// ends. NCCL tells of an error only when asked, and a call of CUDA that waits behind the collective would
// block for ever. So before such a call the host polls instead, until the collectives are over. On an error
// or at the deadline it aborts the GPU's communicators, which frees the stream.
//
// All of this is about the current GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <string>

namespace tenon::cuda {

/// A place in a stream's queue.
class Mark {
 public:
  explicit Mark(cudaStream_t stream);
  Mark(const Mark&) = delete;
  Mark& operator=(const Mark&) = delete;
  ~Mark();

  void hold_back(cudaStream_t stream) const;
  bool is_reached() const;

 private:
  cudaEvent_t event_ = nullptr;
};

/// From now on it is asked for errors, and aborted after one.
void watch_communicator(void* comm);

/// Notes that the stream goes no further until the collective of `call` is over.
void watch_collective(const std::string& call);

/// Throws if the communicators have been aborted.
void check_not_aborted();

/// Returns once the stream is past all collectives, or throws. After one failure it always throws, since what
/// the GPU computed from then on is wrong.
void await_collectives();

/// The same for those collectives that many launches are queued behind, since a launch blocks too once CUDA's
/// queue is full.
void await_old_collectives();

}  // namespace tenon::cuda
