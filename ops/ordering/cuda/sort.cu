// Stable sorting along lines. Short lines get a bitonic sort of (key, index) pairs in shared memory, or their
// first few are picked one by one. Long lines go to a radix sort, for which the kernels here make the keys.

#include "launchers.h"
#include "ops/toolkit/cuda/warp.cuh"

namespace tenon::cuda {
namespace {

constexpr int kMostPicked = 16;
constexpr int kLongestPicked = 512;

// An integer that orders as the value does, with NaN last. What tells two floats apart is in its top bits.
__device__ int64_t ascending_key(Array input, int64_t offset) {
  if (!is_floating_point(input.dtype)) return load<int64_t>(input, offset);
  const auto key_from = [](auto value, int64_t magnitude) {
    if (std::isnan(value)) return INT64_MAX;
    return value < 0 ? -magnitude : magnitude;
  };
  if (input.dtype == kFloat64) {
    const auto value = load<double>(input, offset);
    return key_from(value, same_bits<int64_t>(std::fabs(value)));
  }
  const auto value = load<float>(input, offset);
  return key_from(value, int64_t{same_bits<int32_t>(std::fabs(value))} << 32);
}

__device__ int64_t key_of(const Sort& job, int64_t line_start, int64_t j) {
  const int64_t key = ascending_key(job.input, line_start + j * job.lines.steps[1]);
  return job.descending ? ~key : key;
}

struct Entry {
  int64_t key;
  int64_t index;
};

// A merge of two sorted runs begins by pairing each entry with its mirror image.
__device__ void order_pair(Entry* entries, unsigned pair, unsigned distance, bool mirrored) {
  const unsigned low = 2 * pair - (pair & (distance - 1));
  const unsigned high = mirrored ? low ^ (2 * distance - 1) : low + distance;
  const Entry a = entries[low];
  const Entry b = entries[high];
  if (a.key < b.key || (a.key == b.key && a.index < b.index)) return;
  entries[low] = b;
  entries[high] = a;
}

// The lines, padded to a power of two, lie end to end, so that one block can take many short ones. Padding
// has the highest key and an index beyond the line, so it stays at the end.
__global__ void __launch_bounds__(Sort::kLongestInBlock / 2)
    sort_in_block(const __grid_constant__ Sort job, unsigned padded_length) {
  TENON_SHARED(Entry, entries, Sort::kLongestInBlock);
  const int64_t first_line = int64_t{blockIdx.x} * (2 * blockDim.x / padded_length);
  for (unsigned i = threadIdx.x; i < 2 * blockDim.x; i += blockDim.x) {
    const int64_t line = first_line + i / padded_length;
    const int64_t j = i % padded_length;
    const bool exists = line < job.lines.starts.count && j < job.lines.length;
    entries[i] = {exists ? key_of(job, job.lines.starts[line][1], j) : INT64_MAX, j};
  }
  __syncthreads();
  for (unsigned run = 2; run <= padded_length; run *= 2) {
    for (unsigned distance = run / 2; distance > 0; distance /= 2) {
      order_pair(entries, threadIdx.x, distance, distance == run / 2);
      __syncthreads();
    }
  }
  for (unsigned i = threadIdx.x; i < 2 * blockDim.x; i += blockDim.x) {
    const int64_t line = first_line + i / padded_length;
    const int64_t j = i % padded_length;
    if (line < job.lines.starts.count && j < job.kept)
      job.out[job.lines.starts[line][0] + j * job.lines.steps[0]] = entries[i].index;
  }
}

// A warp for each line. Each round finds the least entry after the one that the round before found.
__global__ void __launch_bounds__(kWarp) pick_first(const __grid_constant__ Sort job) {
  TENON_SHARED(int64_t, keys, kLongestPicked);
  const Offsets at = job.lines.starts[blockIdx.x];
  const auto length = static_cast<unsigned>(job.lines.length);
  // A lane reads only the keys that it wrote.
  for (unsigned j = threadIdx.x; j < length; j += kWarp) keys[j] = key_of(job, at[1], j);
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

__global__ void make_radix_keys(const __grid_constant__ Sort job, RadixPairs pairs, int value_bits) {
  const int64_t position = thread_number();
  if (position >= pairs.count) return;
  const int64_t line = position / job.lines.length;
  int64_t key = key_of(job, job.lines.starts[line][1], position - line * job.lines.length);
  if (!is_floating_point(job.input.dtype))
    key = static_cast<int64_t>(static_cast<uint64_t>(key) << (64 - value_bits));
  // Turning the top bit of a signed number makes it order as an unsigned one.
  const bool is_signed = job.input.dtype != kBool && job.input.dtype != kUInt8;
  const uint64_t bits = (static_cast<uint64_t>(key) ^ uint64_t{is_signed} << 63) >> (64 - value_bits);
  pairs.keys[position] = value_bits < 64 ? static_cast<uint64_t>(line) << value_bits | bits : bits;
  pairs.values[position] = position;
}

__global__ void make_line_keys(RadixPairs pairs, int64_t length) {
  const int64_t i = thread_number();
  if (i < pairs.count) pairs.keys[i] = pairs.values[i] / length;
}

__global__ void write_sorted_indices(const __grid_constant__ Sort job, const int64_t* positions) {
  const int64_t line = thread_number() / job.kept;
  if (line >= job.lines.starts.count) return;
  const int64_t j = thread_number() - line * job.kept;
  const int64_t first = line * job.lines.length;
  job.out[job.lines.starts[line][0] + j * job.lines.steps[0]] = positions[first + j] - first;
}

}  // namespace

void launch_short_sort(const Sort& job) {
  // Lines that would leave most lanes idle are better sorted, many to a warp.
  if (job.kept <= kMostPicked && job.lines.length >= std::max<int64_t>(2 * job.kept, kWarp / 2) &&
      job.lines.length <= kLongestPicked) {
    return launch(pick_first, {job.lines.starts.count, kWarp}, job);
  }
  const int padded_length = power_of_two(job.lines.length, 1, Sort::kLongestInBlock);
  const int64_t pairs = blocks_for(job.lines.starts.count * padded_length, 2);
  const int threads = power_of_two(pairs, kWarp, Sort::kLongestInBlock / 2);
  launch(sort_in_block, {blocks_for(pairs, threads), threads}, job, padded_length);
}

void launch_radix_keys(const Sort& job, const RadixPairs& pairs, int value_bits) {
  launch(make_radix_keys, grid_for(pairs.count), job, pairs, value_bits);
}

void launch_line_keys(const Sort& job, const RadixPairs& pairs) {
  launch(make_line_keys, grid_for(pairs.count), pairs, job.lines.length);
}

void launch_sorted_indices(const Sort& job, const RadixPairs& pairs) {
  launch(write_sorted_indices, grid_for(job.lines.starts.count * job.kept), job, pairs.values);
}

}  // namespace tenon::cuda
