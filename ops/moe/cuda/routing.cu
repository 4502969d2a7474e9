// A stable counting sort of the slots by expert. Each warp ranks the slots of one piece within their bins;
// two scans say where each piece starts in a bin and where each bin starts; and their sum is a slot's row.

#include "launchers.h"
#include "ops/toolkit/cuda/warp.cuh"

namespace tenon::cuda {
namespace {

__device__ int64_t bin_of(const ExpertSort& job, int64_t slot) {
  const int64_t id = job.ids[slot];
  if (id < -1 || id >= job.experts) report(job.fault, Fault::ExpertOutOfRange, id, job.experts);
  return id >= 0 && id < job.experts ? id : job.experts;
}

// Leaves each slot's rank in `slot_rows`, and each piece's counts in `piece_starts`.
__global__ void rank_in_pieces(const __grid_constant__ ExpertSort job) {
  const int64_t piece = warp_number();
  if (piece >= job.pieces) return;
  const int lane = lane_number();
  int64_t* const counts = job.piece_starts + piece;
  for (int64_t bin = lane; bin <= job.experts; bin += kWarp) counts[bin * job.pieces] = 0;
  const int64_t end = std::min(job.slots, (piece + 1) * job.piece_length);
  for (int64_t first = piece * job.piece_length; first < end; first += kWarp) {
    const int64_t slot = first + lane;
    const int64_t bin = slot < end ? bin_of(job, slot) : -1;
    const unsigned peers = __match_any_sync(kEveryLane, bin);
    __syncwarp();  // the counts are written
    const int64_t rank = slot < end ? counts[bin * job.pieces] + __popc(peers & ((1U << lane) - 1)) : 0;
    __syncwarp();  // and have been read
    if (slot >= end) continue;
    job.slot_rows[slot] = rank;
    if (peers >> lane == 1) counts[bin * job.pieces] = rank + 1;
  }
}

// A block replaces each count of one line by the sum of those before it. `totals` may be null.
__global__ void counts_to_starts(int64_t* lines, int64_t length, int64_t* totals) {
  TENON_SHARED(int64_t, by_warp, kBlock / kWarp);
  int64_t* const line = lines + blockIdx.x * length;
  int64_t total = 0;
  for (int64_t first = 0; first < length; first += blockDim.x) {
    const int64_t i = first + threadIdx.x;
    const int64_t count = i < length ? line[i] : 0;
    int64_t through = count;
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const int64_t before = __shfl_up_sync(kEveryLane, through, distance);
      if (lane_number() >= distance) through += before;
    }
    __syncthreads();  // the last round may still be reading
    if (lane_number() == kWarp - 1) by_warp[threadIdx.x / kWarp] = through;
    __syncthreads();
    for (unsigned warp = 0; warp < blockDim.x / kWarp; ++warp) {
      if (warp == threadIdx.x / kWarp && i < length) line[i] = total + through - count;
      total += by_warp[warp];
    }
  }
  if (totals && threadIdx.x == 0) totals[blockIdx.x] = total;
}

__global__ void place(const __grid_constant__ ExpertSort job) {
  const int64_t i = thread_number();
  if (i < job.experts) job.counts[i] = job.bin_starts[i + 1] - job.bin_starts[i];
  if (i >= job.slots) return;
  const int64_t bin = bin_of(job, i);
  const int64_t row =
      job.bin_starts[bin] + job.piece_starts[bin * job.pieces + i / job.piece_length] + job.slot_rows[i];
  job.order[row] = i;
  job.slot_rows[i] = bin < job.experts ? row : -1;
}

}  // namespace

void launch_expert_sort(const ExpertSort& job) {
  const int64_t bins = job.experts + 1;
  launch(rank_in_pieces, warps_for(job.pieces), job);
  launch(counts_to_starts, {bins, power_of_two(job.pieces, kWarp, kBlock)}, job.piece_starts, job.pieces,
         job.bin_starts);
  launch(counts_to_starts, {1, power_of_two(bins, kWarp, kBlock)}, job.bin_starts, bins, nullptr);
  launch(place, grid_for(std::max(job.slots, job.experts)), job);
}

}  // namespace tenon::cuda
