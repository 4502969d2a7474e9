// Linked in place of the CUDA back end.

#include "core/src/device/collectives.h"
#include "families.h"
#include "tenon/cuda_kernel.h"
#include "tenon/error.h"

void tenon::add_accelerators() {}

void tenon::cuda::enqueue(Device /*device*/, const std::function<int(CUstream_st*)>& /*launch*/) {
  TENON_FAIL("enqueue: this build of Tenon has no CUDA back end");
}

std::unique_ptr<tenon::detail::Collectives> tenon::detail::connect_nccl(
    Device /*device*/, int /*rank*/, int /*size*/, const std::function<void(const Tensor&)>& /*broadcast*/) {
  TENON_FAIL("this build of Tenon has no CUDA back end, and so no NCCL");
}
