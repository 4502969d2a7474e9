// Autocast and the loss scaler.

#include <cmath>
#include <map>
#include <sstream>
#include <thread>

#include "checks.h"
#include "mixed_training.h"

namespace tenon::test {
namespace {

using Call = std::function<Tensor(const Tensor&, const Tensor&)>;

Tensor batch(const Tensor& matrix) { return matrix.unsqueeze(0); }
Tensor image(const Tensor& matrix) { return matrix.view({1, 1, 3, 3}); }
Tensor indices(IntArrayRef sizes) { return zeros(sizes, kInt64); }

// The calls of tests/fixtures/make_autocast_fixture.py.
std::map<std::string, Call> calls() {
  // clang-format off
#define CALL(name, ...) {#name, []([[maybe_unused]] const Tensor& a, [[maybe_unused]] const Tensor& b) -> Tensor { return __VA_ARGS__; }}
#define UNARY(name) CALL(name, name(a))
#define ALONG_ROWS(name) CALL(name, a.name(1))
#define BINARY(name) CALL(name, name(a, b))
  return {
      UNARY(neg), UNARY(abs), UNARY(sign), UNARY(exp), UNARY(expm1), UNARY(log), UNARY(log1p), UNARY(log2),
      UNARY(log10), UNARY(sqrt), UNARY(rsqrt), UNARY(reciprocal), UNARY(square), UNARY(sin), UNARY(cos),
      UNARY(tan), UNARY(asin), UNARY(acos), UNARY(atan), UNARY(tanh), UNARY(atanh), UNARY(erf), UNARY(erfinv),
      UNARY(sinh), UNARY(cosh), UNARY(asinh), UNARY(acosh), UNARY(exp2), UNARY(frac),
      UNARY(floor), UNARY(relu), UNARY(sigmoid), UNARY(sum), UNARY(mean), UNARY(prod), UNARY(var),
      CALL(std, a.std()), UNARY(max), UNARY(median), UNARY(norm), UNARY(gelu), UNARY(silu), UNARY(softplus),
      UNARY(leaky_relu), UNARY(elu), UNARY(hardtanh), UNARY(normalize),
      ALONG_ROWS(softmax), ALONG_ROWS(log_softmax), ALONG_ROWS(cumsum), ALONG_ROWS(cumprod),
      ALONG_ROWS(logsumexp), ALONG_ROWS(amax),
      BINARY(add), BINARY(mul), BINARY(div), BINARY(pow), BINARY(maximum), BINARY(atan2), BINARY(xlogy),
      BINARY(matmul), BINARY(mm), BINARY(mse_loss), BINARY(l1_loss), BINARY(smooth_l1_loss), BINARY(huber_loss),
      BINARY(binary_cross_entropy_with_logits), BINARY(cosine_similarity), BINARY(cdist), BINARY(kl_div),
         // clang-format on
         CALL(pow_number, a.pow(3)), CALL(number_pow, pow(2, a)), CALL(sum_to_bfloat16, a.sum(kBFloat16)),
         CALL(softmax_to_bfloat16, a.softmax(1, kBFloat16)),
         CALL(log_softmax_to_bfloat16, a.log_softmax(1, kBFloat16)),
         CALL(cumsum_to_bfloat16, a.cumsum(1, kBFloat16)),
         CALL(norm_in_own_dtype, a.norm(2, {1}, false, a.dtype())), CALL(exp_, a.clone().exp_()),
         CALL(addmm_, a.clone().addmm_(a, a)), CALL(mm_to_float32, mm(a, a, kFloat32)),
         CALL(bmm, bmm(batch(a), batch(b))), CALL(addmm, addmm(a, b, b)),
         CALL(baddbmm, baddbmm(batch(a), batch(b), batch(b))), CALL(dot, dot(a.flatten(), b.flatten())),
         CALL(outer, outer(a.flatten(), b.flatten())), CALL(cross, cross(a, b, 1)),
         CALL(einsum, einsum("ij,jk", {a, b})), CALL(linear, linear(a, b, b[0])),
         CALL(linear_broadcast_bias, linear(a, b, b)), CALL(prelu, prelu(a, b[0])),
         CALL(conv1d, conv1d(batch(a), batch(b))), CALL(conv2d, conv2d(image(a), image(b))),
         CALL(conv_transpose2d, conv_transpose2d(image(a), image(b))),
         CALL(attention, scaled_dot_product_attention(batch(a), batch(b), batch(b), b)),
         CALL(addcmul, addcmul(a, b, b)), CALL(addcdiv, addcdiv(a, b, b)), CALL(cat, cat({a, b})),
         CALL(scatter_add, a.scatter_add(0, indices({3, 3}), b)),
         CALL(index_put, a.index_put({indices({3})}, b)), CALL(embedding, embedding(a, indices({3}))),
         CALL(layer_norm, layer_norm(a, {3}, b[0])), CALL(rms_norm, rms_norm(a, {3}, b[0])),
         CALL(group_norm, group_norm(a, 1, b[0])),
         CALL(batch_norm, batch_norm(a, {}, {}, {.weight = b[0].to(kFloat32), .training = true})),
         CALL(instance_norm, instance_norm(batch(a))), CALL(max_pool2d, max_pool2d(image(a), 2)),
         CALL(avg_pool2d, avg_pool2d(image(a), 2)),
         CALL(adaptive_avg_pool2d, adaptive_avg_pool2d(image(a), {2, 2})),
         CALL(interpolate_nearest, interpolate(image(a), {.size = 5})),
         CALL(interpolate_bilinear, interpolate(image(a), {.size = 5, .mode = "bilinear"})),
         CALL(interpolate_area, interpolate(image(a), {.size = 2, .mode = "area"})),
         CALL(nll_loss, nll_loss(a, indices({3}), {.weight = b[0]})),
         CALL(cross_entropy, cross_entropy(a, indices({3}))),
         CALL(cross_entropy_weighted, cross_entropy(a, indices({3}), {.weight = b[0]})),
         CALL(cross_entropy_of_probabilities, cross_entropy(a, b))};
}

Tensor weight(IntArrayRef sizes) { return randn(sizes).requires_grad_(); }

Tensor taken_gradient(const Tensor& leaf) { return std::exchange(leaf.mutable_grad(), {}); }

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("autocast gives the dtypes that PyTorch gives on CUDA, and each operand a gradient in its own") {
  const std::map<std::string, Call> all = calls();
  std::istringstream table(read_file(fixture_path("autocast_dtypes.txt")));
  size_t lines = 0;
  for (std::string name; table >> name; ++lines) {
    for (int pair = 0; pair < 4; ++pair) {
      std::string expected;
      table >> expected;
      for (const Dtype low : {kBFloat16, kFloat16}) {
        INFO(name, " of pair ", pair, " in ", to_string(low));
        const Tensor a = rand({3, 3}).to(pair < 2 ? low : kFloat32).requires_grad_();
        const Tensor b = rand({3, 3})
                             .to(pair % 2 == 0 ? low : kFloat32)
                             .requires_grad_(!name.ends_with("weighted") && name != "nll_loss");
        const AutocastGuard autocast(low);
        const Tensor result = all.at(name)(a, b);
        const bool follows = expected == "bfloat16" && !name.ends_with("to_bfloat16");
        CHECK(to_string(result.dtype()) == (follows ? to_string(low) : expected));
        result.backward(ones_like(result));
        CHECK(a.grad().dtype() == a.dtype());
        if (b.grad().defined()) CHECK(b.grad().dtype() == b.dtype());
      }
    }
  }
  CHECK(lines == all.size());
}

TEST_CASE("autocast nests, belongs to its thread, and leaves float64, integers and in-place calls alone") {
  const Tensor x = randn({4, 4});
  const Tensor exact = x.clone().addmm_(x, x);
  const AutocastGuard autocast(kBFloat16);
  for (const Dtype inner : {kFloat16, kFloat32}) {
    const AutocastGuard nested(inner);
    CHECK(autocast_dtype() == inner);
    CHECK(mm(x, x).dtype() == inner);
  }
  std::thread([&] { CHECK(mm(x, x).dtype() == kFloat32); }).join();
  for (const Dtype kept : {kFloat64, kInt64}) CHECK(mm(x.to(kept), x.to(kept)).dtype() == kept);
  CHECK_SAME(x.clone().addmm_(x, x), exact);
  CHECK(mm(x.to(kMeta), x.to(kMeta)).dtype() == kBFloat16);
  CHECK_ERROR(AutocastGuard(kFloat64), "AutocastGuard", "float64");
  CHECK_ERROR(mm(x, x[0]), "mm: needs two tensors");
  CHECK_ERROR(binary_cross_entropy(x.sigmoid(), x.sigmoid()), "binary_cross_entropy_with_logits");
  CHECK(mm(x, x).dtype() == kBFloat16);
}

TEST_CASE("autocast equals conversions by hand, and backward runs without it") {
  const Tensor x = randn({5, 8});
  const Tensor w = weight({8, 8});
  const auto low = [](const Tensor& t) { return t.to(kBFloat16); };
  const Tensor hidden = linear(low(x), low(w)).relu();
  const Tensor by_hand = mm(linear(hidden, low(w)).to(kFloat32).softmax(1), w);
  by_hand.backward(x);
  const Tensor expected = taken_gradient(w);

  const AutocastGuard autocast(kBFloat16);
  Tensor result = linear(linear(x, w).relu(), w).softmax(1);
  {
    const AutocastGuard off(kFloat32);
    result = mm(result, w);
  }
  result.backward(x);
  CHECK_SAME(result, by_hand);
  CHECK_SAME(w.grad(), expected);
}

TEST_CASE("autocast converts a weight once, and again when it has changed") {
  const Tensor w = weight({64, 64});
  const Tensor x = randn({1, 64}).to(kBFloat16);
  optim::SGD optimizer({w}, {.lr = 1});
  const AutocastGuard autocast(kBFloat16);
  const auto check_current = [&] { CHECK_SAME(mm(x, w), mm(x, w.detach().to(kBFloat16))); };
  {
    const NoGradGuard no_grad;
    check_current();
  }
  const int64_t live = memory_stats().live_bytes;
  const Tensor twice = mm(mm(x, w), w);
  CHECK(memory_stats().live_bytes - live < w.nbytes() / 2);
  twice.sum().backward();
  REQUIRE(w.grad().defined());
  optimizer.step();
  check_current();
  w.set_data(w.detach().t());
  check_current();
  w.set_data(randn({64, 64}));
  check_current();
}

TEST_CASE("recompute replays with the autocast of its forward pass") {
  const Tensor x = randn({5, 8});
  const Tensor w = weight({8, 8});
  const auto block = [w](const Tensor& input) { return linear(linear(input, w).tanh(), w).softmax(1); };
  const auto gradient = [&](Dtype forward, Dtype backward, bool recomputes) {
    const AutocastGuard outer(backward);
    Tensor y;
    {
      const AutocastGuard inner(forward);
      y = recomputes ? autograd::recompute(block, linear(x, w)) : block(linear(x, w));
    }
    y.backward(x);
    return taken_gradient(w);
  };
  CHECK_SAME(gradient(kBFloat16, kFloat32, true), gradient(kBFloat16, kFloat32, false));
  CHECK_SAME(gradient(kFloat32, kFloat16, true), gradient(kFloat32, kFloat32, false));
}

TEST_CASE("a user's operator gets its arguments as its autocast class says, lists and optional ones too") {
  using Total = Op<Tensor(TensorList, double, const OptionalTensor&)>;
  const auto declare = [](const char* name, AutocastClass kind) {
    return Total({.name = name,
                  .arguments = {"terms", "factor", "extra"},
                  .traits = {.autocast = kind},
                  .reference =
                      [](TensorList terms, double factor, const OptionalTensor& extra) {
                        return (extra.defined() ? stack(terms) + extra : stack(terms)).sum(0) * factor;
                      },
                  .gradient = kThroughReference});
  };
  const Tensor wide = ones({2}).requires_grad_();
  const Tensor low = ones({2}, kBFloat16);
  const AutocastGuard autocast(kBFloat16);
  const Tensor lowered = declare("autocast::lower", AutocastClass::Lower)({wide, low, wide}, 2, wide);
  CHECK(lowered.dtype() == kBFloat16);
  CHECK_VALUES(lowered, {12, 12});
  lowered.sum().backward();
  CHECK_VALUES(wide.grad(), {10, 10});
  CHECK(declare("autocast::float32", AutocastClass::Float32)({low, low}, 2, {}).dtype() == kFloat32);
  CHECK(declare("autocast::unchanged", AutocastClass::Unchanged)({low, low}, 2, {}).dtype() == kBFloat16);
}

TEST_CASE("fused layers, mixtures, attention and recurrent layers work under autocast") {
  manual_seed(0);
  const Tensor x = randn({3, 5, 8});
  const Tensor images = randn({2, 1, 8, 8});
  nn::Sequential cnn = mixed_cnn();
  cnn.eval();
  const nn::MoE mixture(8, 4, 4, {.top_k = 2, .shared_experts = 1, .gate_shared = true});
  const nn::MultiheadAttention attention(8, 2);
  const nn::LSTM lstm(8, 4);
  const auto gate = fuse([](const auto& a, const auto& b) { return a.exp() * b; });
  const std::function<Tensor()> layers[] = {
      [&] { return cnn(images); },
      [&] { return mixture(x); },
      [&] { return std::get<0>(attention(x, x, x, {.attn_mask = eye(3)})); },
      [&] { return std::get<0>(lstm(x.to(autocast_dtype()), {ones({1, 5, 4}), ones({1, 5, 4})})); },
      [&] { return gate(x.to(autocast_dtype()), x); },
      [&] { return add_relu(x.to(autocast_dtype()), x); }};
  for (const auto& layer : layers) {
    const Tensor expected = layer();
    const AutocastGuard autocast(kBFloat16);
    const Tensor result = layer();
    CHECK_CLOSE(result, expected, 0.03);
    CHECK(!result.to(kFloat32).equal(expected));
  }
  const Tensor balance = mixture.forward(x).aux_loss;
  const AutocastGuard autocast(kBFloat16);
  CHECK_SAME(mixture.forward(x).aux_loss, balance);
  CHECK(mixture(x).dtype() == kBFloat16);
  CHECK(cnn(images).dtype() == kBFloat16);
}

TEST_CASE("training in 16 bits follows float32's loss curve") { check_mixed_training(kCPU, 30); }

TEST_CASE("the scaler saves gradients that float16 would lose") {
  const Tensor w = ones({1, 1}).requires_grad_();
  optim::SGD optimizer({w}, {.lr = 0x1p29});
  for (const bool enabled : {false, true}) {
    optim::GradScaler scaler({.enabled = enabled});
    const AutocastGuard autocast(kFloat16);
    optimizer.zero_grad();
    scaler.scale(mm(ones({1, 1}), w).sum() * 0x1p-30).backward();
    CHECK(scaler.step(optimizer));
    scaler.update();
    CHECK(w.item<double>() == (enabled ? 0.5 : 1));
  }
}

TEST_CASE("the scaler skips, backs off, grows and resumes as PyTorch's does") {
  const Tensor w = zeros({2}).requires_grad_();
  optim::SGD optimizer({w}, {.lr = 1});
  optim::GradScaler scaler({.init_scale = 8, .growth_interval = 2});
  const std::pair<double, double> slopes_and_scales[] = {{1, 8},   {INFINITY, 4}, {1, 4}, {1, 8},
                                                         {NAN, 4}, {1, 4},        {1, 8}};
  for (const auto& [slope, scale] : slopes_and_scales) {
    optimizer.zero_grad();
    scaler.scale((w * tensor({1.0, slope})).sum()).backward();
    CHECK(scaler.step(optimizer) == (slope == 1));
    scaler.update();
    CHECK(scaler.get_scale() == scale);
    const StateDict state = scaler.state_dict();
    scaler = optim::GradScaler();
    scaler.load_state_dict(state);
  }
  CHECK_VALUES(w, {-5, -5});

  // Finite, though their sum is not.
  scaler.update(1);
  w.mutable_grad() = full({2}, 3e38);
  CHECK(scaler.step(optimizer));
}

TEST_CASE("the scaler names a call out of order, and a bad state changes nothing") {
  const Tensor w = zeros({2}).requires_grad_();
  optim::SGD optimizer({w}, {.lr = 1});
  optim::GradScaler scaler;
  CHECK_ERROR(scaler.update(), "call step() first");
  CHECK_ERROR(scaler.step(optimizer), "no parameter has a gradient");
  scaler.scale(w.sum()).backward();
  scaler.unscale_(optimizer);
  CHECK_ERROR(scaler.unscale_(optimizer), "already unscaled");
  scaler.step(optimizer);
  CHECK_ERROR(scaler.step(optimizer), "has had its step");
  CHECK_VALUES(w, {-1, -1});

  StateDict state = optim::GradScaler({.init_scale = 2}).state_dict();
  state["growth_factor"] = tensor(1.0);
  CHECK_ERROR(scaler.load_state_dict(state), "growth_factor");
  CHECK(scaler.get_scale() == 65536);
  CHECK_ERROR(optim::GradScaler({.init_scale = 0}), "positive");

  const Tensor half = zeros({2}, kFloat16).requires_grad_();
  optim::SGD of_halves({half});
  half.sum().backward();
  CHECK_ERROR(scaler.step(of_halves), "keep the weights in float32");
}

TEST_SUITE_END();

}  // namespace tenon::test
