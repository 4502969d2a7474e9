#include "broadcast_sum.h"

#include "core/src/cpu/strided_copy.h"
#include "kernel_support.h"

namespace tenon::cpu {
namespace {

using detail::StridedLoop;

// Separate sums for the compiler to vectorise. A run is short enough for them to stay accurate.
template <class T>
double total_of(const T* values, int64_t count) {
  constexpr int64_t kSums = 16;
  double total = 0;
  const int64_t whole = count / kSums * kSums;
  if (whole > 0) {
    T sums[kSums] = {};
    for (int64_t i = 0; i < whole; i += kSums) {
      for (int64_t lane = 0; lane < kSums; ++lane) sums[lane] += values[i + lane];
    }
    for (int64_t i = 0; i < 4; ++i) total += (sums[i] + sums[i + 4]) + (sums[i + 8] + sums[i + 12]);
  }
  for (int64_t i = whole; i < count; ++i) total += values[i];
  return total;
}

}  // namespace

BroadcastSum::Reach BroadcastSum::reach_of(int64_t begin, int64_t end) const {
  // From the outermost dimension in which the two ends differ, all those inside it may be crossed in full.
  Reach reach{0, 1};
  bool differed = false;
  int64_t step = walk_.numel();
  for (size_t d = walk_.dims().size(); d-- > 0;) {
    const StridedLoop::Dim& dim = walk_.dims()[d];
    step /= dim.size;
    const int64_t low = differed ? 0 : begin / step % dim.size;
    const int64_t high = differed ? dim.size - 1 : (end - 1) / step % dim.size;
    reach.first += low * dim.strides[1];
    reach.end += high * dim.strides[1];
    differed = differed || low != high;
  }
  return reach;
}

BroadcastSum::Reach BroadcastSum::reach_of(const Tiling& tiling, int64_t task) const {
  const Tiling::Tile tile = tiling.tile(task);
  const auto of_row = [&](int64_t row) {
    return reach_of(row * tiling.columns + tile.first_column, row * tiling.columns + tile.end_column);
  };
  return {of_row(tile.first_row).first, of_row(tile.end_row - 1).end};
}

int64_t BroadcastSum::partial_count(const Tiling& tiling) const {
  int64_t count = 0;
  for (int64_t task = 0; task < tiling.tasks(); ++task) {
    const Reach reach = reach_of(tiling, task);
    count += reach.end - reach.first;
  }
  return count;
}

void BroadcastSum::prepare(const Tiling& tiling) {
  // Whole cache lines, so that no two threads write to one.
  constexpr int64_t kLine = 8;
  int64_t count = 0;
  for (int64_t task = 0; task < tiling.tasks(); ++task) {
    Reach& reach = reaches_.emplace_back(reach_of(tiling, task));
    reach.start = std::exchange(count, count + round_up(reach.end - reach.first, kLine));
  }
  partials_ = detail::allocate({count}, kFloat64);
}

void BroadcastSum::begin_task(int64_t task) const {
  const Reach& reach = reaches_[task];
  std::fill_n(elements<double>(partials_) + reach.start, reach.end - reach.first, 0);
}

template <class T>
void BroadcastSum::add_runs(int64_t task, int64_t begin, int64_t count, const T* values) const {
  const Reach& reach = reaches_[task];
  double* const partials = elements<double>(partials_) + reach.start;
  walk_.for_each_run(begin, begin + count, [&](const StridedLoop::Offsets& at, int64_t length) {
    double* const sums = partials + (at[1] - reach.first);
    if (walk_.run_stride(1) == 0) {
      *sums += total_of(values, length);
    } else {
      for (int64_t i = 0; i < length; ++i) sums[i] += values[i];
    }
    values += length;
  });
}

void BroadcastSum::add(int64_t task, int64_t begin, int64_t count, const void* values, Dtype dtype) const {
  dtype == kFloat32 ? add_runs(task, begin, count, static_cast<const float*>(values))
                    : add_runs(task, begin, count, static_cast<const double*>(values));
}

void BroadcastSum::finish() const {
  constexpr int64_t kMostAtOnce = 2048;
  const int64_t terms_each = ceil_div(partials_.numel(), out_.numel());
  const int64_t grain = std::clamp<int64_t>(kTaskElements / terms_each, 64, kMostAtOnce);
  const detail::ConvertRun convert = detail::converter(out_.dtype(), kFloat64);
  parallel_for(0, out_.numel(), grain, [&](int64_t begin, int64_t end) {
    double totals[kMostAtOnce];
    std::fill_n(totals, end - begin, 0);
    const double* const partials = elements<double>(partials_);
    for (const Reach& reach : reaches_) {
      const int64_t last = std::min(end, reach.end);
      for (int64_t i = std::max(begin, reach.first); i < last; ++i) {
        totals[i - begin] += partials[reach.start + i - reach.first];
      }
    }
    convert(detail::host_bytes(out_) + begin * out_.element_size(), 1, totals, 1, end - begin);
  });
}

}  // namespace tenon::cpu
