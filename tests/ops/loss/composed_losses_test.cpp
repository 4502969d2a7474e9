// What the recorded PyTorch cases cannot show about the CTC and margin losses.

#include <tenon/likelihood_losses.h>
#include <tenon/margin_losses.h>

#include <cmath>

#include "checks.h"

namespace tenon::test {

TEST_SUITE_BEGIN("ops");

TEST_CASE("the CTC kernels match the reference for states that fill several packs") {
  manual_seed(0);
  const Tensor labels = randint(1, 4, {3, 21});
  check_against_float64(
      [&](const std::vector<Tensor>& x) {
        return ctc_loss(x[0], labels, {50, 41, 9}, {21, 8, 21},
                        {.reduction = Reduction::None, .zero_infinity = true});
      },
      {randn({50, 3, 4}, kFloat64).log_softmax(2)});
}

TEST_CASE("a long CTC sequence keeps its precision in float32, and its bits at any thread count") {
  manual_seed(0);
  const Tensor log_probs = (randn({2000, 4, 30}) * 3).log_softmax(2);
  const Tensor labels = randint(1, 30, {4, 300});
  const auto gradient = [&](Dtype dtype, int threads) {
    const ThreadCount count(threads);
    const Tensor x = log_probs.to(dtype).detach().requires_grad_();
    ctc_loss(x, labels, {2000, 2000, 1500, 700}, {300, 100, 250, 300}, {.reduction = Reduction::Sum})
        .backward();
    return x.grad();
  };
  CHECK_CLOSE(gradient(kFloat32, 2), gradient(kFloat64, 2), 5e-4);
  CHECK_SAME(gradient(kFloat32, 1), gradient(kFloat32, 3));
}

TEST_CASE("ctc_loss ignores padding, and gives no gradient for a target that cannot be aligned") {
  const auto check = [] {
    // The first sequence has the one path 1, blank, 1. The second is too short for the same target.
    const Tensor x = full({4, 2, 2}, -1.0);
    x[3] = NAN;
    x[0][0][0] = -INFINITY;
    x.requires_grad_();
    const Tensor losses = ctc_loss(x, tensor({{1, 1, -7}, {1, 1, 0}}), {3, 2}, {2, 2}, 0, Reduction::None);
    CHECK(losses[0].item<float>() == 3);
    CHECK(losses[1].item<float>() == INFINITY);
    losses.sum().backward();
    CHECK_VALUES(x.grad().select(1, 0), {{0, -1}, {-1, 0}, {0, -1}, {0, 0}});
    CHECK_SAME(x.grad().select(1, 1), zeros({4, 2}));
    CHECK_ERROR(ctc_loss(x, tensor({1, 0}), {3, 2}, {1, 1}), "ctc_loss", "must not contain the blank");
    CHECK_ERROR(ctc_loss(x, tensor({1, 2}), {3, 2}, {1, 1}), "ctc_loss", "out of range");
  };
  check();
  by_references(check);
}

TEST_CASE("margin losses refuse labels and shapes that would silently give another loss") {
  const Tensor x = randn({2, 3});
  CHECK_ERROR(cosine_embedding_loss(x, x, tensor({0, 1})), "cosine_embedding_loss", "1 or -1");
  CHECK_ERROR(hinge_embedding_loss(x, zeros_like(x)), "hinge_embedding_loss", "1 or -1");
  CHECK_ERROR(hinge_embedding_loss(ones({3, 1}), ones({3})), "would both be broadcast");
  CHECK_ERROR(poisson_nll_loss(ones({3, 1}), ones({3})), "would both be broadcast");
  CHECK_ERROR(gaussian_nll_loss(ones({3, 1}), ones({3}), 1.0), "would both be broadcast");
  CHECK_VALUES(soft_margin_loss(tensor({-200.0}), tensor({1})), 200);
}

TEST_CASE("composed losses give float32 under autocast") {
  const Tensor x = randn({4, 1, 3}, kBFloat16);
  const AutocastGuard autocast(kBFloat16);
  CHECK(triplet_margin_loss(x, x, -x).dtype() == kFloat32);
  CHECK(ctc_loss(x, tensor({1}), {4}, {1}).dtype() == kFloat32);
}

TEST_SUITE_END();

}  // namespace tenon::test
