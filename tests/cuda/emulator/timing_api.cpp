// Events that tell the time. The clock counts launches, so a test knows what each kernel must take.

#include <map>
#include <optional>

#include "emulator.h"
#include "ops/cuda_backend/runtime.h"

namespace {

// Of each event that has been recorded: the launches before it, once its GPU has come to it.
std::map<cudaEvent_t, std::optional<int64_t>> times;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the header's names are not in this style
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned /*flags*/) {
  times[event].reset();
  tenon::cuda::emulator::queue(stream, [event, now = tenon::cuda::counters.launches.load()] {
    if (times.contains(event)) times[event] = now;
  });
  return cudaEventRecord(event, stream);
}

cudaError_t cudaEventQuery(cudaEvent_t event) { return times.at(event) ? cudaSuccess : cudaErrorNotReady; }

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  if (!times.at(start) || !times.at(end)) return cudaErrorNotReady;
  *milliseconds = static_cast<float>(*times[end] - *times[start]);
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  times.erase(event);
  return cudaSuccess;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
