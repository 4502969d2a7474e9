// The coordinates of the true elements of a mask, in order. A warp goes through each piece of the mask twice:
// first to count, and then to write, once the counts of the earlier pieces say where.

#include "launchers.h"
#include "ops/toolkit/cuda/warp.cuh"

namespace tenon::cuda {
namespace {

template <bool kWrites>
__global__ void __launch_bounds__(kBlock) visit_piece(const __grid_constant__ Nonzero job) {
  const int64_t piece = warp_number();
  if (piece * Nonzero::kPiece >= job.count) return;
  const int64_t first = piece * Nonzero::kPiece + lane_number();
  constexpr int kTurns = Nonzero::kPiece / kWarp;
  // Bit t says whether this lane's element of turn t is true. The loads are all under way together.
  unsigned flags = 0;
  TENON_UNROLLED
  for (int turn = 0; turn < kTurns; ++turn) {
    const int64_t i = first + int64_t{turn} * kWarp;
    flags |= unsigned{i < job.count && job.mask[i]} << turn;
  }
  if constexpr (kWrites) {
    int64_t row = piece > 0 ? job.counts[piece - 1] : 0;
    for (int turn = 0; turn < kTurns; ++turn) {
      const bool is_true = (flags >> turn & 1) != 0;
      const unsigned votes = __ballot_sync(kEveryLane, is_true);
      int64_t* to = job.out + (row + __popc(votes & ((1U << lane_number()) - 1))) * job.rank;
      int64_t rest = first + int64_t{turn} * kWarp;
      for (int d = job.rank - 1; is_true && d >= 0; --d) {
        const int64_t size = job.sizes[d];
        to[d] = d == 0 ? rest : rest % size;
        if (d > 0) rest /= size;
      }
      row += __popc(votes);
    }
  } else {
    const int count = sum_of_lanes(__popc(flags));
    if (lane_number() == 0) job.counts[piece] = count;
  }
}

}  // namespace

void launch_nonzero(const Nonzero& job) {
  launch(job.out ? visit_piece<true> : visit_piece<false>, warps_for(blocks_for(job.count, Nonzero::kPiece)),
         job);
}

}  // namespace tenon::cuda
