// Linked in place of the CUDA back end.

#include "families.h"
#include "tenon/cuda_kernel.h"
#include "tenon/error.h"

void tenon::add_accelerators() {}

void tenon::cuda::enqueue(Device /*device*/, const std::function<int(CUstream_st*)>& /*launch*/) {
  TENON_FAIL("enqueue: this build of Tenon has no CUDA back end");
}
