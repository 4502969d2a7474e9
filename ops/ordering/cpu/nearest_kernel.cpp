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
template <class P>
constexpr int64_t kPanel = 2 * P::kLanes;

// The nearest points so far, unordered. An entry holds the distance's bits above the index, which orders
// entries by distance, NaN last, and then by index. The list is cut back to k only when it is full.
// The shape rule keeps an index within its 32 bits.
template <class T, class P = PackOf<T>>
class Shortlist {
 public:
  void start(int64_t k, int64_t itself) {
    others_ = k - 1;
    itself_ = itself;
    entries_.resize(2 * k + 2 * kPanel<P>);
    size_ = 0;
    bound_ = NAN;
  }

  HWY_INLINE void offer(P distances, int64_t first, int64_t points) {
    // Later points lose ties. Nothing is beyond a bound of NaN, and no NaN is beyond any bound.
    const auto beyond = distances >= P(bound_);
    if (hn::AllTrue(typename P::Tag(), beyond)) return;
    T lanes[P::kLanes];
    store(lanes, abs(distances));
    for (int64_t lane = 0; lane < std::min(P::kLanes, points - first); ++lane) {
      const T distance = std::isnan(lanes[lane]) ? NAN : lanes[lane];
      entries_[size_] = Entry{std::bit_cast<Bits>(distance)} << 32 | (first + lane);
      size_ += !(distance >= bound_) & (first + lane != itself_);
    }
    if (size_ + P::kLanes > std::ssize(entries_)) cut_back();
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
    bound_ = std::bit_cast<T>(static_cast<Bits>(entries_[others_] >> 32));
    size_ = others_;
  }

  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  using Entry = std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>;

  std::vector<Entry> entries_;
  int64_t size_ = 0;
  int64_t others_ = 0;
  int64_t itself_ = 0;
  T bound_ = 0;
};

// One cloud: `points` is [count, width], and `panels` the same as [count / kPanel, width, kPanel].
template <class T, class P = PackOf<T>>
void search(int64_t* out, const T* points, const T* panels, int64_t count, int64_t width, int64_t k,
            int64_t begin, int64_t end) {
  Shortlist<T> lists[kQueries];
  for (int64_t first = begin; first < end; first += kQueries) {
    const T* queries[kQueries];
    for (int64_t q = 0; q < kQueries; ++q) {
      queries[q] = points + std::min(first + q, end - 1) * width;
      lists[q].start(k, std::min(first + q, end - 1));
    }
    for (int64_t start = 0; start < count; start += kPanel<P>) {
      const T* panel = panels + start * width;
      P sums[kQueries][2];
      for (auto& pair : sums) pair[0] = pair[1] = P(0);
      for (int64_t c = 0; c < width; ++c) {
        const P coordinates[] = {load(panel + c * kPanel<P>), load(panel + c * kPanel<P> + P::kLanes)};
        HWY_UNROLL(4)
        for (int64_t q = 0; q < kQueries; ++q) {
          const P gaps[] = {coordinates[0] - P(queries[q][c]), coordinates[1] - P(queries[q][c])};
          sums[q][0] = fma(gaps[0], gaps[0], sums[q][0]);
          sums[q][1] = fma(gaps[1], gaps[1], sums[q][1]);
        }
      }
      HWY_UNROLL(4)
      for (int64_t q = 0; q < kQueries; ++q) {
        lists[q].offer(sums[q][0], start, count);
        lists[q].offer(sums[q][1], start + P::kLanes, count);
      }
    }
    for (int64_t q = 0; q < std::min(kQueries, end - first); ++q) lists[q].write(out + (first + q) * k);
  }
}

template <class T>
int64_t panel_width() {
  return kPanel<PackOf<T>>;
}

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

template <class T>
void nearest_kernel(Tensor& out, const Tensor& points, int64_t k) {
  constexpr int64_t kTaskQueries = 32;
  if (out.numel() == 0) return;
  const Tensor rows = contiguous(points, dtype_of<T>);
  const int64_t count = rows.size(1);
  const int64_t width = rows.size(2);
  const int64_t panel = TENON_FOR_TARGET(panel_width<T>)();
  const int64_t padded = round_up(count, panel);
  const Tensor panels = in_panels(rows, panel);
  const int64_t tasks = ceil_div(count, kTaskQueries);
  parallel_tasks(rows.size(0) * tasks, [&](int64_t task) {
    const int64_t cloud = task / tasks;
    const int64_t begin = task % tasks * kTaskQueries;
    TENON_FOR_TARGET(search<T>)(elements<int64_t>(out) + cloud * count * k,
                                elements<T>(rows) + cloud * count * width,
                                elements<T>(panels) + cloud * padded * width, count, width, k, begin,
                                std::min(begin + kTaskQueries, count));
  });
}

}  // namespace

void add_nearest_kernel() {
  op::nearest_neighbours.add_kernel(kCPU, kComputedInFloat32, nearest_kernel<float>)
      .add_kernel(kCPU, kFloat64, nearest_kernel<double>);
}

}  // namespace tenon::cpu
#endif
