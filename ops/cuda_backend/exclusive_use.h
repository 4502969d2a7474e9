// A capture records whatever is queued on the stream, and all threads share that. So while one thread
// captures, the others wait.
#pragma once

namespace tenon::cuda {

/// For a scope, only this thread uses the GPUs, and it uses only one of them.
class ExclusiveUse {
 public:
  explicit ExclusiveUse(int index);
  ExclusiveUse(const ExclusiveUse&) = delete;
  ExclusiveUse& operator=(const ExclusiveUse&) = delete;
  ~ExclusiveUse();
};

/// Every DeviceGuard lies between these. They nest.
void begin_use(int index);
void end_use();

/// cudaFree waits for the GPU, which a capture forbids. So this puts it off until any exclusive use is over.
void release_block(void* block) noexcept;

}  // namespace tenon::cuda
