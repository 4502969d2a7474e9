// The one call of CUB, in a file of its own because it is slow to compile. The emulator has a twin.

#include "radix_sort.h"

#ifdef __CUDACC__
#include <cub/device/device_radix_sort.cuh>

#include "ops/cuda_backend/runtime.h"

namespace tenon::cuda {

size_t radix_sort(RadixPairs& pairs, int bits, void* workspace, size_t workspace_bytes) {
  cub::DoubleBuffer<uint64_t> keys(pairs.keys, pairs.spare_keys);
  cub::DoubleBuffer<int64_t> values(pairs.values, pairs.spare_values);
  check(cub::DeviceRadixSort::SortPairs(workspace, workspace_bytes, keys, values, pairs.count, 0, bits,
                                        stream()),
        "sorting");
  if (workspace) check_launch();
  pairs = {pairs.count, keys.Current(), values.Current(), keys.Alternate(), values.Alternate()};
  return workspace_bytes;
}

}  // namespace tenon::cuda
#else
#include "emulated_radix_sort.inc"
#endif
