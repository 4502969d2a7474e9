#include "sample_makers.h"

namespace tenon::detail {
namespace {

Tensor probabilities(IntArrayRef sizes) { return (rand(sizes, kFloat64) * 0.8 + 0.1).requires_grad_(); }

void add_cross_entropy(SampleTable& table, const Tensor& logits, const Tensor& target, const Tensor& weight,
                       Reduction reduction, double smoothing) {
  const NoGradGuard no_grad;
  const auto [loss, statistics, total] = op::cross_entropy(logits, target, weight, 1, reduction, smoothing);
  table.add("cross_entropy", {logits, target, weight, 1, reduction, smoothing});
  table.add("cross_entropy_backward",
            {modest(loss.sizes()), logits, target, weight, statistics, total, 1, reduction, smoothing});
}

void add_ctc(SampleTable& table, const Tensor& log_probs, const Tensor& labels, const Tensor& input_lengths,
             const Tensor& target_lengths, int64_t blank) {
  table.add("ctc_terms", {log_probs, labels, input_lengths, target_lengths, blank});
  table.add("ctc_terms_backward",
            {modest(input_lengths.sizes()), log_probs, labels, input_lengths, target_lengths, blank});
}

}  // namespace

void add_loss_samples(SampleTable& table) {
  add(table, {"nll_terms"},
      {{x({5, 3}), tensor({0, 2, -100, 1, 2}), kAbsent, -100},
       {x({4, 3}), tensor({0, 2, 1, 1}), positive({3}).detach(), 1},
       {x({0, 3}), randint(3, {0}), kAbsent, -100}});

  table.add("binary_cross_entropy_terms", {probabilities({3, 7}), probabilities({3, 7})});
  table.add("binary_cross_entropy_terms", {probabilities({}), probabilities({}).detach()});
  table.add("binary_cross_entropy_terms", {probabilities({0}), probabilities({0})});

  const Tensor weight = tensor({0.5, 2.0, 1.25}, kFloat64);
  add_cross_entropy(table, modest({3, 11}), tensor({10, 1, 4}), {}, Reduction::Mean, 0);
  add_cross_entropy(table, modest({4, 3}), tensor({0, 2, 1, 2}), weight, Reduction::Mean, 0.2);
  add_cross_entropy(table, modest({3, 3}), tensor({1, 2, 0}), weight, Reduction::None, 0);
  add_cross_entropy(table, modest({2, 3}), tensor({0, 2}), {}, Reduction::Sum, 0.1);
  add_cross_entropy(table, modest({0, 3}), randint(3, {0}), {}, Reduction::Sum, 0);

  add_ctc(table, modest({5, 3, 3}), tensor({{1, 1}, {2, 1}, {9, 9}}), tensor({5, 3, 2}), tensor({2, 2, 0}),
          0);
  add_ctc(table, modest({3, 1, 2}), tensor({0}).view({1, 1}), tensor({3}), tensor({1}), 1);
  add_ctc(table, modest({2, 0, 3}), randint(3, {0, 1}), randint(3, {0}), randint(1, {0}), 0);
}

}  // namespace tenon::detail
