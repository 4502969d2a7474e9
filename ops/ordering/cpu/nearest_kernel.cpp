// k nearest neighbours. A task keeps a short list for each of some queries, and passes all points by them a
// pack at a time. Distances come from differences: the shortcut through a product cancels far from the
// origin.

#include <algorithm>

#include "core/src/cpu/simd.h"
#include "ops/ordering/ops.h"
#include "row_panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/ordering/cpu/nearest_kernel.cpp"
#include <hwy/foreach_target.h>

#include "core/src/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kQueries = 4;  // by two packs of points: a tile of 8 accumulators
constexpr int64_t kPanel = 2 * kLanes;

// The nearest points so far, unordered. An entry holds the distance's bits above the index, which orders
// entries by distance, NaN last, and then by index. The list is cut back to k only when it is full.
// The shape rule keeps an index within its 32 bits.
class Shortlist {
 public:
  void start(int64_t k, int64_t itself) {
    others_ = k - 1;
    itself_ = itself;
    entries_.resize(2 * k + 2 * kPanel);
    size_ = 0;
    bound_ = NAN;
  }

  HWY_INLINE void offer(Pack distances, int64_t first, int64_t points) {
    // Later points lose ties. Nothing is beyond a bound of NaN, and no NaN is beyond any bound.
    const Mask beyond = distances >= Pack(bound_);
    if (hn::AllTrue(Floats(), beyond)) return;
    float lanes[kLanes];
    store(lanes, abs(distances));
    for (int64_t lane = 0; lane < std::min(kLanes, points - first); ++lane) {
      const float distance = std::isnan(lanes[lane]) ? NAN : lanes[lane];
      entries_[size_] = uint64_t{std::bit_cast<uint32_t>(distance)} << 32 | (first + lane);
      size_ += !(distance >= bound_) & (first + lane != itself_);
    }
    if (size_ + kLanes > std::ssize(entries_)) cut_back();
  }

  void write(int64_t* indices) {
    cut_back();
    std::sort(entries_.begin(), entries_.begin() + size_);
    indices[0] = itself_;
    for (int64_t i = 0; i < size_; ++i) indices[i + 1] = static_cast<uint32_t>(entries_[i]);
  }

 private:
  HWY_NOINLINE void cut_back() {
    if (size_ <= others_) return;
    std::nth_element(entries_.begin(), entries_.begin() + others_, entries_.begin() + size_);
    bound_ = std::bit_cast<float>(static_cast<uint32_t>(entries_[others_] >> 32));
    size_ = others_;
  }

  std::vector<uint64_t> entries_;
  int64_t size_ = 0;
  int64_t others_ = 0;
  int64_t itself_ = 0;
  float bound_ = 0;
};

// One cloud: `points` is [count, width], and `panels` the same as [count / kPanel, width, kPanel].
void search(int64_t* out, const float* points, const float* panels, int64_t count, int64_t width, int64_t k,
            int64_t begin, int64_t end) {
  Shortlist lists[kQueries];
  for (int64_t first = begin; first < end; first += kQueries) {
    const float* queries[kQueries];
    for (int64_t q = 0; q < kQueries; ++q) {
      queries[q] = points + std::min(first + q, end - 1) * width;
      lists[q].start(k, std::min(first + q, end - 1));
    }
    for (int64_t start = 0; start < count; start += kPanel) {
      const float* panel = panels + start * width;
      Pack sums[kQueries][2];
      for (auto& pair : sums) pair[0] = pair[1] = Pack(0);
      for (int64_t c = 0; c < width; ++c) {
        const Pack coordinates[] = {load(panel + c * kPanel), load(panel + c * kPanel + kLanes)};
        HWY_UNROLL(4)
        for (int64_t q = 0; q < kQueries; ++q) {
          const Pack gaps[] = {coordinates[0] - Pack(queries[q][c]), coordinates[1] - Pack(queries[q][c])};
          sums[q][0] = fma(gaps[0], gaps[0], sums[q][0]);
          sums[q][1] = fma(gaps[1], gaps[1], sums[q][1]);
        }
      }
      HWY_UNROLL(4)
      for (int64_t q = 0; q < kQueries; ++q) {
        lists[q].offer(sums[q][0], start, count);
        lists[q].offer(sums[q][1], start + kLanes, count);
      }
    }
    for (int64_t q = 0; q < std::min(kQueries, end - first); ++q) lists[q].write(out + (first + q) * k);
  }
}

int64_t panel_width() { return kPanel; }

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(search);
HWY_EXPORT(panel_width);

void nearest_kernel(Tensor& out, const Tensor& points, int64_t k) {
  constexpr int64_t kTaskQueries = 32;
  if (out.numel() == 0) return;
  const Tensor rows = contiguous(points);
  const int64_t count = rows.size(1);
  const int64_t width = rows.size(2);
  const int64_t panel = HWY_DYNAMIC_DISPATCH(panel_width)();
  const int64_t padded = round_up(count, panel);
  const Tensor panels = in_panels(rows, panel);
  const int64_t tasks = ceil_div(count, kTaskQueries);
  parallel_tasks(rows.size(0) * tasks, [&](int64_t task) {
    const int64_t cloud = task / tasks;
    const int64_t begin = task % tasks * kTaskQueries;
    HWY_DYNAMIC_DISPATCH(search)(elements<int64_t>(out) + cloud * count * k,
                                 elements(rows) + cloud * count * width,
                                 elements(panels) + cloud * padded * width, count, width, k, begin,
                                 std::min(begin + kTaskQueries, count));
  });
}

}  // namespace

void add_nearest_kernel() { op::nearest_neighbours.add_kernel(kCPU, kComputedInFloat32, nearest_kernel); }

}  // namespace tenon::cpu
#endif
