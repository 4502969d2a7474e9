// A bitonic sort of (key, index) pairs. The lines, padded to a power of two, lie end to end, so that one
// block can take many short ones. Each step orders pairs a distance apart: in shared memory while that fits.
// The first few of a short line are picked one by one instead.

#include "device.cuh"
#include "launchers.h"

namespace tenon::cuda {
namespace {

using Entry = Sort::Entry;

constexpr int kMostPicked = 16;
constexpr int kLongestPicked = 512;

// An integer that orders as the value does, with NaN last.
__device__ int64_t key_of(Array input, int64_t offset) {
  if (!is_floating_point(input.dtype)) return load<int64_t>(input, offset);
  const auto value = load<double>(input, offset);
  if (std::isnan(value)) return INT64_MAX;
  const int64_t magnitude = __double_as_longlong(std::fabs(value));
  return value < 0 ? -magnitude : magnitude;
}

// Padding has the highest key and an index beyond the line, so it stays at the end.
__device__ Entry first_entry(const Sort& job, int64_t position) {
  const int64_t line = position / job.padded_length;
  const int64_t j = position % job.padded_length;
  if (line >= job.lines.starts.count || j >= job.lines.length) return {INT64_MAX, j};
  const int64_t key = key_of(job.input, job.lines.starts[line][1] + j * job.lines.steps[1]);
  return {job.descending ? ~key : key, j};
}

// A merge of two sorted runs begins by pairing each entry with its mirror image.
template <class Index>
__device__ void order_pair(Entry* entries, Index pair, Index distance, bool mirrored) {
  const Index low = 2 * pair - (pair & (distance - 1));
  const Index high = mirrored ? low ^ (2 * distance - 1) : low + distance;
  const Entry a = entries[low];
  const Entry b = entries[high];
  if (a.key < b.key || (a.key == b.key && a.index < b.index)) return;
  entries[low] = b;
  entries[high] = a;
}

// Does the steps within a block's entries for the merges into runs of `first_run` to `last_run` entries.
__global__ void __launch_bounds__(Sort::kSharedEntries / 2)
    merge_in_shared(const __grid_constant__ Sort job, int64_t first_run, int64_t last_run) {
  TENON_SHARED(Entry, entries, Sort::kSharedEntries);
  const int64_t start = 2 * int64_t{blockIdx.x} * blockDim.x;
  for (unsigned i = threadIdx.x; i < 2 * blockDim.x; i += blockDim.x) {
    entries[i] = first_run == 2 ? first_entry(job, start + i) : job.workspace[start + i];
  }
  __syncthreads();
  for (int64_t run = first_run; run <= last_run; run *= 2) {
    for (auto distance = static_cast<unsigned>(std::min<int64_t>(run / 2, blockDim.x)); distance > 0;
         distance /= 2) {
      order_pair<unsigned>(entries, threadIdx.x, distance, distance == run / 2);
      __syncthreads();
    }
  }
  for (unsigned i = threadIdx.x; i < 2 * blockDim.x; i += blockDim.x) {
    const int64_t line = (start + i) / job.padded_length;
    const int64_t j = (start + i) % job.padded_length;
    if (last_run < job.padded_length) {
      job.workspace[start + i] = entries[i];
    } else if (line < job.lines.starts.count && j < job.kept) {
      job.out[job.lines.starts[line][0] + j * job.lines.steps[0]] = entries[i].index;
    }
  }
}

__global__ void merge_step(Entry* entries, int64_t distance, bool mirrored) {
  order_pair(entries, thread_number(), distance, mirrored);
}

// A warp for each line. Each round finds the least entry after the one that the round before found.
__global__ void __launch_bounds__(kWarp) pick_first(const __grid_constant__ Sort job) {
  TENON_SHARED(int64_t, keys, kLongestPicked);
  const Offsets at = job.lines.starts[blockIdx.x];
  const auto length = static_cast<unsigned>(job.lines.length);
  for (unsigned j = threadIdx.x; j < length; j += kWarp) {  // a lane reads only the keys that it wrote
    const int64_t key = key_of(job.input, at[1] + j * job.lines.steps[1]);
    keys[j] = job.descending ? ~key : key;
  }
  const auto lesser = [](auto a, auto b) { return a < b ? a : b; };
  int64_t last_key = INT64_MIN;
  unsigned next_index = 0;
  for (int64_t round = 0; round < job.kept; ++round) {
    int64_t key = INT64_MAX;
    unsigned index = length;
    for (unsigned j = threadIdx.x; j < length; j += kWarp) {
      const bool remains = keys[j] > last_key || (keys[j] == last_key && j >= next_index);
      if (!remains || (keys[j] >= key && index < length)) continue;
      key = keys[j];
      index = j;
    }
    last_key = block_reduce(key, lesser);
    index = block_reduce(key == last_key ? index : length, lesser);
    if (threadIdx.x == 0) job.out[at[0] + round * job.lines.steps[0]] = index;
    next_index = index + 1;
  }
}

}  // namespace

void launch_sort(const Sort& job) {
  // Lines that would leave most lanes idle are better sorted, many to a warp.
  if (job.kept <= kMostPicked && job.lines.length >= std::max<int64_t>(2 * job.kept, kWarp / 2) &&
      job.lines.length <= kLongestPicked) {
    return launch(pick_first, {job.lines.starts.count, kWarp}, job);
  }
  constexpr int64_t kShared = Sort::kSharedEntries;
  const int64_t pairs = blocks_for(job.lines.starts.count * job.padded_length, 2);
  const int threads = power_of_two(pairs, kWarp, kShared / 2);
  const Grid grid{blocks_for(pairs, threads), threads};
  launch(merge_in_shared, grid, job, 2, std::min(job.padded_length, kShared));
  for (int64_t run = 2 * kShared; run <= job.padded_length; run *= 2) {
    for (int64_t distance = run / 2; distance >= kShared; distance /= 2)
      launch(merge_step, grid, job.workspace, distance, distance == run / 2);
    launch(merge_in_shared, grid, job, run, run);
  }
}

}  // namespace tenon::cuda
