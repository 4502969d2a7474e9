// permute, unpermute and grouped_linear.

#include <cmath>

#include "checks.h"

namespace tenon::test {
namespace {

using moe::Routing;

Tensor random_choices(int64_t tokens, int64_t experts, int64_t k) {
  return std::get<1>(rand({tokens, experts}).topk(k));
}

// The output, and then the gradient of each input.
std::vector<Tensor> with_gradients(const Tensor& output, const std::vector<Tensor>& inputs,
                                   const Tensor& upstream) {
  std::vector<Tensor> results = autograd::grad({output}, inputs, {upstream.to(output.dtype())});
  results.insert(results.begin(), output);
  return results;
}

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE("a worked example, forward and backward") {
  const auto routing = Routing::from_indices(tensor({{2, 0}, {1, 2}, {0, 2}, {2, 1}}), 3);
  const Tensor x = arange(1.0, 9.0).view({4, 2}).requires_grad_();
  const Tensor probs = tensor({{0.75, 0.25}, {0.5, 0.5}, {0.25, 0.5}, {1.0, 0.25}}).requires_grad_();
  const Tensor gains = tensor({1.0, 2.0, 3.0}).requires_grad_();
  const Tensor rows = moe::permute(x, routing);
  const Tensor scaled = moe::grouped_linear(rows, gains.view({3, 1, 1}) * eye(2), routing);
  const Tensor output = moe::unpermute(scaled, routing, probs);
  const auto grads = autograd::grad({output}, {x, probs, gains, scaled, rows},
                                    {tensor({{1.0, 0.0}, {0.0, 1.0}, {1.0, 1.0}, {2.0, -1.0}})});
  CHECK_VALUES(rows.flatten(), {1, 2, 5, 6, 3, 4, 7, 8, 1, 2, 3, 4, 5, 6, 7, 8});
  CHECK_VALUES(scaled.flatten(), {1, 2, 5, 6, 6, 8, 14, 16, 3, 6, 9, 12, 15, 18, 21, 24});
  CHECK_VALUES(output.flatten(), {2.5, 5.0, 7.5, 10.0, 8.75, 10.5, 24.5, 28.0});
  CHECK_VALUES(grads[0].flatten(), {2.5, 0.0, 0.0, 2.5, 1.75, 1.75, 7.0, -3.5});
  CHECK_VALUES(grads[1].flatten(), {3, 1, 8, 12, 11, 33, 18, 12});
  CHECK_VALUES(grads[2], {3.0, 3.5, 14.25});
  CHECK_VALUES(grads[3].flatten() * 4, {1, 0, 1, 1, 0, 2, 2, -1, 3, 0, 0, 2, 2, 2, 8, -4});
  CHECK_VALUES(grads[4].flatten() * 4, {1, 0, 1, 1, 0, 4, 4, -2, 9, 0, 0, 6, 6, 6, 24, -12});
}

TEST_CASE("unpermute undoes permute") {
  for (const Dtype dtype : {kFloat64, kFloat32, kFloat16, kBFloat16}) {
    const Tensor x = randn({50, 37}).to(dtype);
    const auto one = Routing::from_indices(randint(5, {50}), 5);
    CHECK_SAME(moe::unpermute(moe::permute(x, one), one), x);
    CHECK_SAME(moe::unpermute(moe::permute(x, one), one, ones({50})), x);
    const auto three = Routing::from_indices(random_choices(50, 5, 3), 5);
    const Tensor back = moe::unpermute(moe::permute(x, three), three, randn({50, 3}, kFloat64).softmax(1));
    CHECK(back.dtype() == dtype);
    CHECK_CLOSE(back, x, 3e-7);
  }
}

TEST_CASE("the index form and the map form agree") {
  const Tensor ids = random_choices(40, 6, 3);
  const auto by_index = Routing::from_indices(ids, 6);
  const auto by_map = Routing::from_map(zeros({40, 6}, kBool).scatter(1, ids, true));
  const Tensor x = variable({40, 5});
  const Tensor weights = variable({6, 4, 5});
  const Tensor dense = variable({40, 6});
  const Tensor upstream = randn({40, 4});
  const auto layer = [&](const Routing& routing, const Tensor& probs) {
    const Tensor output =
        moe::unpermute(moe::grouped_linear(moe::permute(x, routing), weights, routing), routing, probs);
    return with_gradients(output, {x, weights, dense}, upstream);
  };
  CHECK_SAME(moe::permute(x, by_map), moe::permute(x, by_index));
  const auto expected = layer(by_index, dense.gather(1, ids));
  const auto actual = layer(by_map, dense);
  for (size_t i = 0; i < 4; ++i) CHECK_CLOSE(actual[i], expected[i], 1e-14);
}

TEST_CASE("the fused layer matches one composed in float64, under even and skewed routing") {
  const Tensor even = random_choices(700, 9, 2);
  const Tensor skewed = where(rand({700, 2}) < 0.9, 4, randint(-1, 7, {700, 2}));
  for (const Tensor& ids : {even, skewed}) {
    const auto routing = Routing::from_indices(ids, 9);
    const std::vector<Tensor> exact = {variable({700, 70}), variable({9, 53, 70}), variable({9, 53}),
                                       variable({700, 2})};
    const Tensor upstream = randn({700, 53});
    const Tensor by_all = einsum("ti,eoi->teo", {exact[0], exact[1]}) + exact[2];
    const Tensor chosen = by_all.take_along_dim(ids.clamp_min(0).unsqueeze(2), 1);
    const auto expected =
        with_gradients((chosen * (exact[3] * (ids >= 0)).unsqueeze(2)).sum(1), exact, upstream);
    const auto fused = [&](int threads) {
      const ThreadCount count(threads);
      std::vector<Tensor> in = exact;
      for (Tensor& input : in) input = input.detach().to(kFloat32).requires_grad_();
      const Tensor rows = moe::grouped_linear(moe::permute(in[0], routing), in[1], routing, in[2]);
      return with_gradients(moe::unpermute(rows, routing, in[3]), in, upstream);
    };
    on_each_simd_target([&] {
      const auto alone = fused(1);
      const auto shared = fused(5);
      for (size_t i = 0; i < expected.size(); ++i) {
        CHECK_CLOSE(alone[i], expected[i], 2e-6);
        CHECK_SAME(shared[i], alone[i]);
      }
    });
  }
}

TEST_CASE("rows too large for the cache are moved alike") {
  for (const int64_t width : {2048, 2051}) {
    const auto routing = Routing::from_indices(random_choices(2100, 4, 2), 4);
    const Tensor x = randn({2100, width}).requires_grad_();
    const Tensor rows = moe::permute(x, routing);
    CHECK(equal(rows, x.index_select(0, routing.row_tokens())));
    const Tensor output = moe::unpermute(rows, routing, full({2100, 2}, 0.5));
    CHECK(equal(output, x));
    CHECK(equal(autograd::grad({output}, {x}, {x.detach()})[0], x));
  }
}

TEST_CASE("no tokens, idle experts and tokens routed nowhere give zeros") {
  for (const Tensor& ids : {zeros({0, 2}, kInt64), full({3, 2}, -1), tensor({{-1, -1}, {1, -1}})}) {
    const auto routing = Routing::from_indices(ids, 3);
    const Tensor x = randn({ids.size(0), 4}).requires_grad_();
    const Tensor weights = randn({3, 5, 4}).requires_grad_();
    // A dropped choice's probability is never read.
    const Tensor probs = where(ids < 0, NAN, 1.0).requires_grad_();
    const Tensor output =
        moe::unpermute(moe::grouped_linear(moe::permute(x, routing), weights, routing), routing, probs);
    output.sum().backward();
    const Tensor nowhere = (ids < 0).all(1);
    CHECK(output.sizes() == IntArrayRef{ids.size(0), 5});
    CHECK(routing.counts().sum().item<int64_t>() == (ids >= 0).sum().item<int64_t>());
    for (const Tensor& nothing : {output.index({nowhere}), x.grad().index({nowhere}),
                                  probs.grad().index({ids < 0}), weights.grad()[0], weights.grad()[2]}) {
      CHECK_SAME(nothing, zeros_like(nothing));
    }
  }
}

TEST_CASE("tensors that do not fit the routing are refused") {
  const auto routing = Routing::from_indices(tensor({{0, 1}, {1, 2}, {2, 0}}), 3);
  CHECK_ERROR(moe::permute(ones({4, 5}), routing), "3 tokens", "[4, 5]");
  CHECK_ERROR(moe::unpermute(ones({5, 2}), routing), "6 rows", "[5, 2]");
  CHECK_ERROR(moe::unpermute(ones({6, 2}), routing, ones({3, 3})), "probs", "[3, 2]", "[3, 3]");
  CHECK_ERROR(moe::permute(ones({3, 5}, kMeta), routing), "one device");
  CHECK_ERROR(moe::grouped_linear(ones({5, 2}), ones({3, 4, 2}), routing), "6 rows");
  CHECK_ERROR(moe::grouped_linear(ones({6, 2}), ones({2, 4, 2}), routing), "[3, out, 2]");
  CHECK_ERROR(moe::grouped_linear(ones({6, 2}), ones({3, 4, 2}), routing, ones({4})), "bias");
  CHECK_ERROR(swiglu(ones({2, 3})), "even");
  const Operator& by_name = find_operator("tenon::moe_permute");
  CHECK_ERROR(by_name.call({ones({1, 2}), tensor({0}), tensor({{7}})}), "row 7");
  CHECK_ERROR(by_name.call({ones({1, 2}), tensor({0, 0}), tensor({{0}})}), "do not name them back");
}

TEST_SUITE_END();

}  // namespace tenon::test
