// The fused cross entropy against log_softmax and nll_loss in float64, at sizes that span blocks and tasks.

#include <cmath>

#include "checks.h"

namespace tenon::test {
namespace {

using Loss = std::function<Tensor(const Tensor&)>;

// The loss, and the gradient of a weighted sum of it.
std::vector<Tensor> with_gradient(const Loss& loss_of, const Tensor& logits) {
  const Tensor x = logits.detach().requires_grad_();
  const Tensor loss = loss_of(x);
  const Tensor cotangent = arange(loss.numel()).cos().view_as(loss).to(loss.dtype());
  return {loss.detach(), autograd::grad({loss}, {x}, {cotangent})[0]};
}

Tensor composed(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  const Tensor log_probs = logits.log_softmax(1);
  const Tensor weight =
      options.weight.defined() ? options.weight.to(kFloat64) : ones(logits.size(1), kFloat64);
  const Tensor counts = target != options.ignore_index;
  Tensor losses = (1 - options.label_smoothing) *
                      nll_loss(log_probs, target, {weight, options.ignore_index, Reduction::None}) -
                  options.label_smoothing * (log_probs * weight).mean(1) * counts;
  if (options.reduction == Reduction::None) return losses;
  if (options.reduction == Reduction::Sum) return losses.sum();
  return losses.sum() / weight.index({target.masked_select(counts)}).sum();
}

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE(
    "cross entropy matches its composition on every SIMD target, with the same bits at any thread count") {
  manual_seed(4);
  for (const auto& [rows, classes] : {std::pair{700, 10}, {150, 65}, {9, 3001}}) {
    // Far from 0, rising along the row so that each block raises the maximum, and with gaps between the rows.
    const Tensor logits =
        (randn({rows, classes + 3}) * 3 + linspace(1000, 1020, classes + 3)).narrow(1, 0, classes);
    const Tensor target = randint(classes, {rows}).masked_fill(arange(rows) % 4 == 1, 2);
    for (const CrossEntropyOptions& options : std::vector<CrossEntropyOptions>{
             {},
             {.weight = rand(classes), .ignore_index = 2, .label_smoothing = 0.1},
             {.weight = rand(classes), .ignore_index = 2, .reduction = Reduction::None},
             {.reduction = Reduction::Sum, .label_smoothing = 0.3}}) {
      INFO(classes, " classes, smoothed by ", options.label_smoothing);
      const Loss fused = [&](const Tensor& x) { return cross_entropy(x, target, options); };
      const auto expected =
          with_gradient([&](const Tensor& x) { return composed(x, target, options); }, logits.to(kFloat64));
      // A mean's gradient is small, and would pass any absolute tolerance.
      const Tensor size = expected[1].abs().max();
      on_each_simd_target([&] {
        const auto actual = with_gradient(fused, logits);
        CHECK_CLOSE(actual[0], expected[0], 1e-6);
        CHECK_CLOSE(actual[1] / size, expected[1] / size, 1e-6);
      });
      const auto usual = with_gradient(fused, logits);
      for (const int count : {1, 5}) {
        const ThreadCount threads(count);
        const auto again = with_gradient(fused, logits);
        CHECK_SAME(again[0], usual[0]);
        CHECK_SAME(again[1], usual[1]);
      }
    }
  }
}

TEST_CASE("classes ruled out by -inf, even whole blocks of them, leave the cross entropy finite") {
  const Tensor logits = full({1, 5000}, -INFINITY);
  logits.narrow(1, 4996, 4).fill_(7);
  const auto results =
      with_gradient([](const Tensor& x) { return cross_entropy(x, tensor({4999})); }, logits);
  CHECK_VALUES(results[0], std::log(4.0));
  CHECK_VALUES(results[1][0].narrow(0, 4995, 5), {0.0, 0.25, 0.25, 0.25, -0.75});
  logits[0][3] = NAN;
  CHECK(cross_entropy(logits, tensor({4999})).isnan().item<bool>());
}

TEST_CASE("cross entropy keeps nothing of the logits' size") {
  const Tensor logits = randn({64, 4096}, requires_grad());
  const Tensor target = randint(4096, {64});
  reset_peak_memory_stats();
  const int64_t before = memory_stats().live_bytes;
  const Tensor loss = cross_entropy(logits, target, {.label_smoothing = 0.1});
  CHECK(memory_stats().peak_bytes - before < 4096);
  loss.backward();
  CHECK(memory_stats().peak_bytes - before < logits.numel() * 5);
}

TEST_SUITE_END();

}  // namespace tenon::test
