// The CTC loss and its gradient; ctc_loss.cpp describes the states. A task is one sequence, and each frame's
// states are computed in SIMD packs. The log-probabilities of a frame's states are kept relative to the
// previous frame's largest, so that float32 loses no precision as the sequence grows.

#include <cmath>

#include "core/src/cpu/simd.h"
#include "ops/loss/ops.h"
#include "ops/toolkit/cpu/kernel_support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/loss/cpu/ctc_kernels.cpp"
#include <hwy/foreach_target.h>

#include "ops/toolkit/cpu/pack_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

// For x up to 0. A smaller term than exp(-80) is lost beside 1 in any dtype, and would take a slow path.
template <class P>
HWY_INLINE P exp_beside_one(P x) {
  return exp(select(x < P(-80), P(-80), x));
}

// Sums, as logarithms, each state with its neighbour at `-step`, and with the one at `-2 * step` plus
// `skips`.
template <class T, class P = PackFor<T>>
void sum_predecessors(T* sums, const T* states, const T* skips, int64_t count, int64_t step) {
  for (int64_t s = 0; s < count; s += P::kLanes) {
    const P staying = load(states + s);
    const P moving = load(states + s - step);
    const P skipping = load(states + s - 2 * step) + load(skips + s);
    const P most = larger(larger(staying, moving), skipping);
    const P shift = select(most == P(-INFINITY), P(0), most);
    const P total =
        exp_beside_one(staying - shift) + exp_beside_one(moving - shift) + exp_beside_one(skipping - shift);
    store(sums + s, most + log(total));
  }
}

// Replaces `paths` by `exp(paths + others)` over the largest such value. Returns their sum, or 0 if all are
// 0.
template <class T, class P = PackFor<T>>
T weigh_paths(T* paths, const T* others, int64_t count) {
  P most(-INFINITY);
  for_each_pack<P>(count, [&](auto at) HWY_ATTR {
    most = larger(most, at.within_row(at.load(paths) + at.load(others), P(-INFINITY)));
  });
  const P shift(std::max(max_of_lanes(most), std::numeric_limits<T>::lowest()));
  P total(0);
  for_each_pack<P>(count, [&](auto at) HWY_ATTR {
    const P relative = at.load(paths) + at.load(others) - shift;
    const P weight = select(relative < P(-60), P(0), exp_beside_one(relative));
    at.store(paths, weight);
    total = total + at.within_row(weight, P(0));
  });
  return sum_of_lanes(total);
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

// Rows have this many elements of slack on each side, so that whole packs and their neighbours can be read.
constexpr int64_t kSlack = 32;

// The arguments of both operators, contiguous, with the log-probabilities as T.
template <class T>
struct Batch {
  Batch(const Tensor& log_probs, const Tensor& labels, const Tensor& input_lengths,
        const Tensor& target_lengths, int64_t blank)
      : log_probs(contiguous(log_probs, dtype_of<T>)),
        labels(contiguous(labels, kInt64)),
        input_lengths(contiguous(input_lengths, kInt64)),
        target_lengths(contiguous(target_lengths, kInt64)),
        blank(blank) {}

  // A state takes about as long as 16 elements of a pointwise operator.
  int64_t sequences_per_task() const {
    return kTaskElements / (16 * log_probs.size(0) * (labels.size(1) + 8));
  }

  Tensor log_probs;
  Tensor labels;
  Tensor input_lengths;
  Tensor target_lengths;
  int64_t blank;
};

// Walks the frames of sequence `n`, forward for a `step` of 1 and backward for -1.
template <class T>
class Sweep {
 public:
  Sweep(const Batch<T>& batch, int64_t n, int64_t step)
      : first_frame_(elements<T>(batch.log_probs) + n * batch.log_probs.size(2)),
        frame_stride_(batch.log_probs.size(1) * batch.log_probs.size(2)),
        frames_(elements<int64_t>(batch.input_lengths)[n]),
        step_(step) {
    const int64_t length = elements<int64_t>(batch.target_lengths)[n];
    TENON_CHECK(
        frames_ >= 0 && frames_ <= batch.log_probs.size(0) && length >= 0 && length <= batch.labels.size(1),
        "sequence {} has {} frames and {} labels, which is out of range", n, frames_, length);
    classes_.assign(2 * length + 1, batch.blank);
    for (int64_t s = 0; s < length; ++s) {
      const int64_t label = elements<int64_t>(batch.labels)[n * batch.labels.size(1) + s];
      TENON_CHECK(label >= 0 && label < batch.log_probs.size(2),
                  "label {} of sequence {} is out of range for {} classes", label, n,
                  batch.log_probs.size(2));
      TENON_CHECK(label != batch.blank, "the targets must not contain the blank, {}", label);
      classes_[2 * s + 1] = label;
    }
    rows_.assign(3 * (count() + 2 * kSlack), -INFINITY);
    for (int64_t s = 0; s < count(); ++s) {
      const int64_t from = s - 2 * step;
      if (from >= 0 && from < count() && classes_[from] != classes_[s]) row(kSkips)[s] = 0;
    }
    states()[step > 0 ? 0 : count() - 1] = 0;
  }

  int64_t frames() const { return frames_; }
  int64_t count() const { return std::ssize(classes_); }
  int64_t class_of(int64_t state) const { return classes_[state]; }
  // The latest frame's log-probabilities, after and before its emissions, up to a common offset.
  T* states() { return row(kStates); }
  const T* arrivals() { return row(kArrivals); }

  void advance(int64_t t) {
    T* arrived = row(kArrivals);
    T* current = states();
    sum_predecessors_(arrived, current, row(kSkips), count(), step_);
    const T* frame = first_frame_ + t * frame_stride_;
    const T shift = std::isfinite(largest_) ? largest_ : 0;
    T largest = -INFINITY;
    for (int64_t s = 0; s < count(); ++s) {
      current[s] = arrived[s] - shift + frame[classes_[s]];
      largest = std::max(largest, current[s]);
    }
    largest_ = largest;
    offset_ += shift;
  }

  // After the last frame, a path must be in one of the last two states.
  double loss() {
    const double blank = states()[count() - 1];
    const double label = states()[count() - 2];
    if (blank == label && std::isinf(blank)) return -blank;
    return -(offset_ + std::max(blank, label) + std::log1p(std::exp(-std::abs(blank - label))));
  }

 private:
  enum Row : uint8_t { kStates, kArrivals, kSkips };
  T* row(Row which) { return rows_.data() + which * (count() + 2 * kSlack) + kSlack; }

  void (*sum_predecessors_)(T*, const T*, const T*, int64_t, int64_t) = TENON_FOR_TARGET(sum_predecessors<T>);
  const T* first_frame_;
  int64_t frame_stride_;
  int64_t frames_;
  int64_t step_;
  std::vector<int64_t> classes_;
  std::vector<T> rows_;
  T largest_ = 0;
  double offset_ = 0;
};

template <class T>
void terms_kernel(Tensor& out, const Tensor& log_probs, const Tensor& labels, const Tensor& input_lengths,
                  const Tensor& target_lengths, int64_t blank) {
  const Batch<T> batch(log_probs, labels, input_lengths, target_lengths, blank);
  parallel_for(0, out.numel(), batch.sequences_per_task(), [&](int64_t begin, int64_t end) {
    for (int64_t n = begin; n < end; ++n) {
      Sweep<T> forward(batch, n, 1);
      for (int64_t t = 0; t < forward.frames(); ++t) forward.advance(t);
      elements<T>(out)[n] = static_cast<T>(forward.loss());
    }
  });
}

// Adds `factor` times the share of the paths that emit each class to the sequence's rows of `gradient`.
template <class T>
void add_class_shares(T* gradient, const Batch<T>& batch, int64_t n, T factor) {
  const auto weigh_paths = TENON_FOR_TARGET(weigh_paths<T>);
  Sweep<T> forward(batch, n, 1);
  const int64_t count = forward.count();
  T* history = task_scratch<T>(forward.frames() * count);
  for (int64_t t = 0; t < forward.frames(); ++t) {
    forward.advance(t);
    std::copy_n(forward.states(), count, history + t * count);
  }
  Sweep<T> backward(batch, n, -1);
  for (int64_t t = backward.frames(); t-- > 0;) {
    backward.advance(t);
    T* weights = history + t * count;
    const T total = weigh_paths(weights, backward.arrivals(), count);
    if (total == 0) continue;
    T* row = gradient + (t * batch.log_probs.size(1) + n) * batch.log_probs.size(2);
    const T scale = factor / total;
    T of_blanks = weights[0];
    for (int64_t s = 1; s < count; s += 2) {
      row[forward.class_of(s)] += scale * weights[s];
      of_blanks += weights[s + 1];
    }
    row[batch.blank] += scale * of_blanks;
  }
}

template <class T>
void backward_kernel(Tensor& out, const Tensor& grad, const Tensor& log_probs, const Tensor& labels,
                     const Tensor& input_lengths, const Tensor& target_lengths, int64_t blank) {
  const Batch<T> batch(log_probs, labels, input_lengths, target_lengths, blank);
  const Tensor factors = contiguous(grad, dtype_of<T>);
  write_staged(out, MemoryFormat::Contiguous, dtype_of<T>, [&](const Tensor& gradient) {
    gradient.zero_();
    parallel_for(0, grad.numel(), batch.sequences_per_task(), [&](int64_t begin, int64_t end) {
      for (int64_t n = begin; n < end; ++n)
        add_class_shares(elements<T>(gradient), batch, n, -elements<T>(factors)[n]);
    });
  });
}

}  // namespace

void add_ctc_kernels() {
  op::ctc_terms.add_kernel(kCPU, kComputedInFloat32, terms_kernel<float>);
  op::ctc_terms.add_kernel(kCPU, kFloat64, terms_kernel<double>);
  op::ctc_terms_backward.add_kernel(kCPU, kComputedInFloat32, backward_kernel<float>);
  op::ctc_terms_backward.add_kernel(kCPU, kFloat64, backward_kernel<double>);
}

}  // namespace tenon::cpu
#endif
