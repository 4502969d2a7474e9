#pragma once

#include <cstddef>
#include <cstdint>

namespace tenon::cuda {

/// Four arrays of `count` on the current GPU. A sort goes back and forth between the first two and the
/// spares.
struct RadixPairs {
  int64_t count;
  uint64_t* keys;
  int64_t* values;
  uint64_t* spare_keys;
  int64_t* spare_values;
};

/// Queues a stable sort by the low `bits` of the keys, and points `keys` and `values` to where the result
/// will be. Returns the bytes of workspace that it needs. With a null workspace, that is all it does.
size_t radix_sort(RadixPairs& pairs, int bits, void* workspace, size_t workspace_bytes);

}  // namespace tenon::cuda
