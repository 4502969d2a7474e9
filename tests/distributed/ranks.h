#pragma once

#include <cmath>
#include <cstdlib>

#include "checks.h"

namespace tenon::test {

using distributed::DataParallel;
using distributed::Group;
using distributed::ReduceOp;

inline Group world() { return Group::world(); }

/// The CPU, or with TENON_TEST_CARRIER=host or nccl a GPU, whose tensors then travel that way.
inline Device rank_device() {
  const char* carrier = std::getenv("TENON_TEST_CARRIER");
  if (carrier == nullptr) return kCPU;
  distributed::set_nccl_enabled(carrier == std::string("nccl"));
  return {kCUDA, world().rank() % cuda::device_count()};
}

/// Rank 0's, for all.
struct SharedFolder {
  TempFolder own;
  std::string path = own.path();

  SharedFolder() { world().broadcast(from_blob(path.data(), {std::ssize(path)}, kUInt8)); }
  SharedFolder(const SharedFolder&) = delete;
  SharedFolder& operator=(const SharedFolder&) = delete;
  ~SharedFolder() { world().barrier(); }
};

}  // namespace tenon::test
