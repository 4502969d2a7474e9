// The twin of radix_sort.cu. Like CUB, it leaves its result in the spares after an odd number of passes.

#include <map>
#include <tuple>

#include "emulator.h"
#include "ops/cuda_backend/runtime.h"
#include "tenon/error.h"

size_t tenon::cuda::radix_sort(RadixPairs& pairs, int bits, void* workspace, size_t workspace_bytes) {
  const size_t needed_bytes = 256 + bits * pairs.count / 64;
  if (!workspace) return needed_bytes;
  TENON_CHECK(workspace_bytes >= needed_bytes && emulator::is_device_memory(workspace, workspace_bytes),
              "a radix sort needs {} bytes of workspace on the GPU", needed_bytes);
  const RadixPairs from = pairs;
  if ((bits + 7) / 8 % 2 == 1)
    pairs = {from.count, from.spare_keys, from.spare_values, from.keys, from.values};
  emulator::queue(stream(), [from, to = pairs, bits] {
    std::multimap<uint64_t, std::pair<uint64_t, int64_t>> sorted;  // it keeps equal keys in their order
    for (int64_t i = 0; i < from.count; ++i)
      sorted.insert({from.keys[i] << (64 - bits), {from.keys[i], from.values[i]}});
    int64_t i = 0;
    for (const auto& entry : sorted) {
      std::tie(to.keys[i], to.values[i]) = entry.second;
      to.spare_values[i++] = -1;
    }
  });
  check_launch();
  return needed_bytes;
}
