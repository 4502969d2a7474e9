// Connectionist temporal classification. A target of S labels has 2S + 1 states: its labels, with a blank
// before, between and after them. From one frame to the next, a path stays in its state, moves to the next
// one, or skips a blank between two different labels. The loss is minus the logarithm of the total
// probability of all paths through the states.

#include <algorithm>
#include <cmath>

#include "composed_loss.h"
#include "ops.h"
#include "ops/support/rules.h"
#include "tenon/likelihood_losses.h"

namespace tenon {
namespace {

// The references use this for the logarithm of 0. A true infinity would make their derivatives NaN.
constexpr double kImpossible = -1e30;

class Lattice {
 public:
  Lattice(const Tensor& log_probs, const Tensor& labels, const Tensor& input_lengths,
          const Tensor& target_lengths, int64_t blank)
      : last_(2 * target_lengths.unsqueeze(1)),
        states_(arange(2 * labels.size(1) + 1, labels.options())),
        is_past_end_(
            (arange(log_probs.size(0), labels.options()).unsqueeze(1) >= input_lengths).unsqueeze(2)) {
    const Tensor is_padding = arange(labels.size(1), labels.options()) >= target_lengths.unsqueeze(1);
    TENON_CHECK(holds_everywhere(is_padding | (labels != blank)),
                "the targets must not contain the blank, {}", blank);
    const Tensor pairs = constant_pad_nd(labels.masked_fill(is_padding, blank).unsqueeze(2), {1, 0}, blank);
    classes_ = constant_pad_nd(pairs.flatten(1), {0, 1}, blank);
    emissions_ = widen(log_probs.gather(2, classes_.expand({log_probs.size(0), -1, -1})))
                     .masked_fill(is_past_end_, 0)
                     .clamp_min(kImpossible);
  }

  Tensor losses() const {
    const Tensor is_unfinished = (states_ > last_) | (states_ < last_ - 1);
    const Tensor total = std::get<1>(sweep(false)).masked_fill(is_unfinished, kImpossible).logsumexp(1);
    return (-total).masked_fill(total < kImpossible / 2, INFINITY);
  }

  // The share of all paths that emit each class in each frame, [T,N,C].
  Tensor class_shares(IntArrayRef sizes) const {
    const Tensor paths = stack(std::get<0>(sweep(false))) + emissions_ + stack(std::get<0>(sweep(true)));
    const Tensor has_none = is_past_end_ | (paths.detach().amax(2, true) < kImpossible / 2);
    const Tensor shares = paths.softmax(2).masked_fill(has_none, 0);
    return shares.new_zeros(sizes).scatter_add(2, classes_.expand_as(shares), shares);
  }

 private:
  // Gives the log-probability of arriving in each state at each frame, before that frame's emission, and the
  // log-probability of each state after the last frame.
  std::tuple<std::vector<Tensor>, Tensor> sweep(bool reverse) const {
    const auto shifted = [&](const Tensor& x, int64_t by, const Scalar& fill) {
      return constant_pad_nd(x, {reverse ? 0 : by, reverse ? by : 0}, fill)
          .narrow(1, reverse ? by : 0, x.size(1));
    };
    const Tensor cannot_skip = classes_ == shifted(classes_, 2, -1);
    const Tensor start = reverse ? last_ : zeros_like(last_);
    Tensor state = (states_ != start).to(emissions_.dtype()) * kImpossible;
    const std::vector<Tensor> frames = emissions_.unbind(0);
    std::vector<Tensor> arrivals(frames.size());
    for (int64_t i = 0; i < std::ssize(frames); ++i) {
      const int64_t t = reverse ? std::ssize(frames) - 1 - i : i;
      const Tensor skipping = shifted(state, 2, kImpossible).masked_fill(cannot_skip, kImpossible);
      arrivals[t] = stack({state, shifted(state, 1, kImpossible), skipping}).logsumexp(0);
      state = where(is_past_end_[t], state, arrivals[t] + frames[t]);
    }
    return {arrivals, state};
  }

  Tensor last_;         // [N,1]
  Tensor states_;       // [2S + 1]
  Tensor is_past_end_;  // [T,N,1]
  Tensor classes_;      // [N, 2S + 1]
  Tensor emissions_;    // [T, N, 2S + 1]
};

TensorSpec terms_shape(const Tensor& log_probs, const Tensor& labels, const Tensor& input_lengths,
                       const Tensor& target_lengths, int64_t blank) {
  check_floating("log_probs", log_probs);
  TENON_CHECK(
      log_probs.dim() == 3 && log_probs.size(0) > 0 && labels.dim() == 2 &&
          labels.size(0) == log_probs.size(1) && labels.dtype() == kInt64,
      "needs log-probabilities [T,N,C] with at least one frame, and int64 labels [N,S], got {} and {} "
      "of {}",
      log_probs.sizes(), labels.sizes(), labels.dtype());
  check_same_dtype("labels", labels, "input_lengths", input_lengths);
  check_same_dtype("labels", labels, "target_lengths", target_lengths);
  check_sizes("input_lengths", input_lengths, labels.size(0));
  check_sizes("target_lengths", target_lengths, labels.size(0));
  TENON_CHECK(blank >= 0 && blank < log_probs.size(2), "the blank {} is out of range for {} classes", blank,
              log_probs.size(2));
  return {.sizes = input_lengths.sizes(), .dtype = detail::widened(log_probs.dtype())};
}

TensorSpec backward_shape(const Tensor& grad, const Tensor& log_probs, const Tensor& labels,
                          const Tensor& input_lengths, const Tensor& target_lengths, int64_t blank) {
  check_floating("grad", grad);
  check_sizes("grad", grad, terms_shape(log_probs, labels, input_lengths, target_lengths, blank).sizes);
  return {.sizes = log_probs.sizes(), .dtype = log_probs.dtype()};
}

Tensor backward_reference(const Tensor& grad, const Tensor& log_probs, const Tensor& labels,
                          const Tensor& input_lengths, const Tensor& target_lengths, int64_t blank) {
  const Lattice lattice(log_probs, labels, input_lengths, target_lengths, blank);
  return (lattice.class_shares(log_probs.sizes()) * -grad.unsqueeze(1)).to(log_probs.dtype());
}

Backward terms_gradient(Recorder& recorder, const Tensor& log_probs, const Tensor& labels,
                        const Tensor& input_lengths, const Tensor& target_lengths, int64_t blank) {
  return [saved = std::array{recorder.save(log_probs), recorder.save(labels), recorder.save(input_lengths),
                             recorder.save(target_lengths)},
          blank](BackwardPass& pass) {
    pass.set(0, op::ctc_terms_backward(pass.grad(), pass[saved[0]], pass[saved[1]], pass[saved[2]],
                                       pass[saved[3]], blank));
  };
}

void check_lengths(const char* name, IntArrayRef lengths, int64_t batch, int64_t most) {
  TENON_CHECK(std::ssize(lengths) == batch, "'{}' must have one entry for each of the {} sequences, got {}",
              name, batch, lengths.size());
  for (const int64_t length : lengths)
    TENON_CHECK(length >= 0 && length <= most, "each of '{}' must be from 0 to {}, got {}", name, most,
                length);
}

// From concatenated targets to [N,S]. The padding repeats the first label.
Tensor padded_labels(const Tensor& targets, IntArrayRef lengths) {
  const int64_t longest = std::ranges::max(lengths);
  std::vector<int64_t> positions(lengths.size() * longest);
  int64_t next = 0;
  for (int64_t n = 0; n < std::ssize(lengths); ++n) {
    for (int64_t s = 0; s < lengths[n]; ++s) positions[n * longest + s] = next++;
  }
  TENON_CHECK(next == targets.numel(),
              "the target lengths add up to {}, but there are {} concatenated labels", next, targets.numel());
  return targets.index_select(0, tensor(positions, targets.options())).view({std::ssize(lengths), longest});
}

Tensor lengths_on_host(const Tensor& lengths) {
  TENON_CHECK(!lengths.is_floating_point() && lengths.dtype() != kBool,
              "ctc_loss: the lengths must be integers, got {}", lengths.dtype());
  return lengths.to(kCPU, kInt64).contiguous();
}

}  // namespace

void declare_ctc_loss() {
  op::ctc_terms.declare({
      .name = "tenon::ctc_terms",
      .arguments = {"log_probs", "labels", "input_lengths", "target_lengths", "blank"},
      .shape = terms_shape,
      .reference = [](const auto&... arguments) { return Lattice(arguments...).losses(); },
      .gradient = terms_gradient,
  });
  declare_through_reference(op::ctc_terms_backward, "tenon::ctc_terms_backward",
                            {"grad", "log_probs", "labels", "input_lengths", "target_lengths", "blank"},
                            backward_shape, backward_reference);
}

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, IntArrayRef input_lengths,
                IntArrayRef target_lengths, const CtcLossOptions& options) {
  return composed_loss("ctc_loss", {log_probs}, options.reduction, [&](Dtype /*dtype*/) {
    TENON_CHECK((log_probs.dim() == 2 || log_probs.dim() == 3) && log_probs.numel() > 0,
                "the log-probabilities must be [T,N,C] or [T,C], and not empty, got shape {}",
                log_probs.sizes());
    TENON_CHECK((targets.dim() == 1 || targets.dim() == 2) &&
                    (targets.dtype() == kInt64 || targets.dtype() == kInt32),
                "the targets must be int64 or int32, padded to [N,S] or concatenated, got shape {} of {}",
                targets.sizes(), targets.dtype());
    const Tensor frames = log_probs.dim() == 3 ? log_probs : log_probs.unsqueeze(1);
    check_lengths("input_lengths", input_lengths, frames.size(1), frames.size(0));
    check_lengths("target_lengths", target_lengths, frames.size(1), targets.size(-1));
    const Tensor labels = targets.to(frames.device(), kInt64);
    const Tensor label_counts = tensor(target_lengths, labels.options());
    Tensor losses = op::ctc_terms(frames, labels.dim() == 2 ? labels : padded_labels(labels, target_lengths),
                                  tensor(input_lengths, labels.options()), label_counts, options.blank);
    if (options.zero_infinity) losses = losses.masked_fill(losses == INFINITY, 0);
    if (options.reduction == Reduction::Mean) losses = losses / label_counts.clamp_min(1);
    return log_probs.dim() == 3 ? losses : losses.squeeze(0);
  });
}

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcLossOptions& options) {
  const Tensor frames = lengths_on_host(input_lengths);
  const Tensor labels = lengths_on_host(target_lengths);
  return ctc_loss(log_probs, targets, IntArrayRef(frames.data_ptr<int64_t>(), frames.numel()),
                  IntArrayRef(labels.data_ptr<int64_t>(), labels.numel()), options);
}

}  // namespace tenon
