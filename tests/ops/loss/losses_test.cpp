// The shapes that the elementwise losses take, and LibTorch's positional forms.

#include "checks.h"

namespace tenon::test {

TEST_SUITE_BEGIN("ops");

TEST_CASE("no loss compares every input with every target") {
  using Loss = std::function<Tensor(const Tensor&, const Tensor&)>;
  const std::vector<Loss> losses = {
      [](const Tensor& x, const Tensor& t) { return mse_loss(x, t, {.weight = ones_like(x)}); },
      [](const Tensor& x, const Tensor& t) { return smooth_l1_loss(x, t, {.beta = 0}); },
      [](const Tensor& x, const Tensor& t) { return nn::MSELoss()(x, t); },
      [](const Tensor& x, const Tensor& t) { return nn::L1Loss()(x, t); },
      [](const Tensor& x, const Tensor& t) { return nn::SmoothL1Loss()(x, t); },
      [](const Tensor& x, const Tensor& t) { return nn::HuberLoss()(x, t); },
      [](const Tensor& x, const Tensor& t) { return nn::KLDivLoss()(x, t); },
      [](const Tensor& x, const Tensor& t) { return nn::BCELoss()(x, t); },
      [](const Tensor& x, const Tensor& t) { return nn::BCEWithLogitsLoss()(x, t); },
  };
  for (const Loss& loss : losses) {
    CHECK_ERROR(loss(rand({4, 1}), rand({4})), "[4, 1]", "[4]");
    CHECK_ERROR(loss(rand({2, 1, 3}), rand({2, 3})), "[2, 1, 3]", "[2, 3]");
  }
  const Tensor column = rand({4, 1});
  CHECK_ERROR(binary_cross_entropy(column, column, {.weight = rand({4})}), "'weight'", "[4]", "[4, 1]");
  CHECK_ERROR(binary_cross_entropy_with_logits(column, column, {.pos_weight = rand({4})}), "'pos_weight'");
  CHECK_ERROR(huber_loss(column, column, {.weight = rand({4})}), "'weight'");
}

TEST_CASE("where one side is broadcast, a loss is that of the expanded tensors") {
  const Tensor row = rand({3});
  const Tensor weight = rand({3});
  const Tensor rows = rand({5, 3});
  CHECK_SAME(mse_loss(rows, row), mse_loss(rows, row.expand_as(rows)));
  CHECK_SAME(l1_loss(row.view({1, 3}), row), tensor(0));
  CHECK_CLOSE(l1_loss(row, rows, {.weight = weight}),
              l1_loss(row.expand_as(rows), rows, {.weight = weight.expand_as(rows)}), 1e-6);
  CHECK_CLOSE(kl_div(row, rows, {Reduction::BatchMean}),
              kl_div(row.expand_as(rows), rows, {Reduction::BatchMean}), 1e-6);
}

TEST_CASE("LibTorch's positional forms take ATen's order and defaults") {
  const Tensor x = rand({4, 3});
  const Tensor t = rand({4, 3});
  const Tensor w = rand({3});
  const Tensor v = rand({3});
  const Tensor classes = tensor({0, 2, 1, 2});
  constexpr Reduction kSum = Reduction::Sum;
  CHECK_SAME(mse_loss(x, t, {}), mse_loss(x, t, Reduction::Mean));
  CHECK_SAME(mse_loss(x, t, 0), (x - t).square());
  CHECK_SAME(l1_loss(x, t, int64_t{2}), l1_loss(x, t, {kSum}));
  CHECK_SAME(smooth_l1_loss(x, t, kSum, 0.3), smooth_l1_loss(x, t, {.reduction = kSum, .beta = 0.3}));
  CHECK_SAME(huber_loss(x * 9, t, kSum), huber_loss(x * 9, t, {.reduction = kSum, .delta = 1}));
  CHECK_SAME(kl_div(x, t, kSum, true), kl_div(x, t, {.reduction = kSum, .log_target = true}));
  CHECK_SAME(binary_cross_entropy(x, t, w), binary_cross_entropy(x, t, {.weight = w}));
  CHECK_SAME(binary_cross_entropy_with_logits(x, t, w, v),
             binary_cross_entropy_with_logits(x, t, {.weight = w, .pos_weight = v}));
  CHECK_SAME(nll_loss(x, classes, std::nullopt, kSum, 2),
             nll_loss(x, classes, {.ignore_index = 2, .reduction = kSum}));
  CHECK_SAME(cross_entropy_loss(x, classes), cross_entropy(x, classes));
  CHECK_SAME(cross_entropy_loss(x, classes, w, kSum, 1, 0.2), cross_entropy(x, classes, {w, 1, kSum, 0.2}));
  CHECK_ERROR(mse_loss(x, t, 3), "reduction must be", "got 3");

  const Tensor mean = rand({3});
  const Tensor variance = rand({3});
  const Tensor expected = (x - mean) / (variance + 0.5).sqrt() * w + v;
  CHECK_CLOSE(batch_norm(x, w, v, mean, variance, false, 0.1, 0.5, true), expected, 1e-6);
  CHECK_CLOSE(instance_norm(x.unsqueeze(2), w, v, mean, variance, false, 0.1, 0.5, true).squeeze(2), expected,
              1e-6);
}

TEST_SUITE_END();

}  // namespace tenon::test
