// The layer and loss operators: their kernels at awkward sizes, their edge cases, and their refusals.

#include <cmath>

#include "checks.h"

namespace tenon::test {
namespace {

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensor(const Tensors&)>;

// The gradient of each input, and then the output.
Tensors results_in(Dtype dtype, const Function& f, const Tensors& inputs) {
  Tensors leaves;
  leaves.reserve(inputs.size());
  for (const Tensor& input : inputs) leaves.push_back(input.to(dtype).detach().requires_grad_());
  const Tensor output = f(leaves);
  Tensors results = autograd::grad({output}, leaves, {randn(output.sizes(), Generator(3)).to(dtype)});
  results.push_back(output);
  return results;
}

// float32 runs on the kernels, and float64 on the references.
void check_kernels(const Function& f, const Tensors& inputs) {
  const Tensors exact = results_in(kFloat64, f, inputs);
  const auto on_threads = [&](int count) {
    const ThreadCount threads(count);
    return results_in(kFloat32, f, inputs);
  };
  on_each_simd_target([&] {
    const Tensors serial = on_threads(1);
    const Tensors parallel = on_threads(3);
    for (size_t i = 0; i < exact.size(); ++i) {
      CHECK_CLOSE(serial[i], exact[i], 2e-6);
      CHECK_SAME(parallel[i], serial[i]);
    }
  });
}

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE("row norms match their references at every tail and across blocks, at any thread count") {
  manual_seed(0);
  std::vector<std::pair<int64_t, int64_t>> shapes = {{700, 40}, {37, 2100}, {3000, 5}};
  for (int64_t width = 3; width <= 49; ++width) shapes.emplace_back(2, width);
  for (const auto& shape : shapes) {
    const int64_t width = shape.second;
    CAPTURE(width);
    const Tensors inputs = {randn({shape.first, width}), randn({width}), randn({width})};
    check_kernels([=](const Tensors& t) { return layer_norm(t[0], width, t[1], t[2], 0.01); }, inputs);
    check_kernels([=](const Tensors& t) { return rms_norm(t[0], width, t[1], 1e-6) + t[2]; }, inputs);
  }
}

TEST_CASE("group norm matches its reference across pieces and samples, in both layouts") {
  manual_seed(0);
  for (const MemoryFormat format : {MemoryFormat::Contiguous, MemoryFormat::ChannelsLast}) {
    for (const int64_t side : {1, 3, 70}) {
      const Tensor x = (randn({3, 18, side, side}) + randn({3, 18, 1, 1})).contiguous(format);
      check_kernels([](const Tensors& t) { return group_norm(t[0], 3, t[1], t[2]); },
                    {x, randn({18}), randn({18})});
    }
  }
}

TEST_CASE("the norms survive a mean that dwarfs the spread") {
  manual_seed(0);
  const Tensors inputs = {randn({2, 6, 300}) + 1e5, randn({6}), randn({6})};
  check_kernels([](const Tensors& t) { return layer_norm(t[0], 300); }, {inputs[0]});
  check_kernels([](const Tensors& t) { return group_norm(t[0], 2, t[1], t[2]); }, inputs);
  check_kernels([](const Tensors& t) { return batch_norm(t[0], {}, {}, {t[1], t[2], true}); }, inputs);
}

TEST_CASE("an embedding's gradient is accurate for frequent rows, at any thread count") {
  manual_seed(0);
  const Tensor indices = cat({randint(3, {20000}), randint(900, {500})});
  for (const bool scaled : {false, true}) {
    check_kernels([&](const Tensors& t) { return embedding(t[0], indices, 1, scaled); }, {randn({1000, 19})});
  }
}

TEST_SUITE_END();

TEST_SUITE_BEGIN("ops");

TEST_CASE("composed layers have first and second derivatives") {
  manual_seed(0);
  const auto check = [](const char* name, const Function& f, const Tensors& inputs) {
    CAPTURE(name);
    CHECK(gradcheck(f, inputs));
    CHECK(gradgradcheck(f, inputs));
  };
  const Tensors planes = {variable({2, 4, 3}), variable({4}), variable({4})};
  check("group", [](const Tensors& t) { return group_norm(t[0], 2, t[1], t[2]); }, planes);
  check(
      "instance", [](const Tensors& t) { return instance_norm(t[0], {.weight = t[1], .bias = t[2]}); },
      planes);
  check("conv1d", [](const Tensors& t) { return conv1d(t[0], t[1], {}, 1, "same"); },
        {variable({2, 5}), variable({3, 2, 2})});
  check("transposed", [](const Tensors& t) { return conv_transpose2d(t[0], t[1], t[2], {1, 2}, 1, 1, 2, 2); },
        {variable({1, 2, 2, 3}), variable({2, 1, 2, 2}), variable({2})});
  check("trilinear", [](const Tensors& t) { return interpolate(t[0], {.size = 3, .mode = "trilinear"}); },
        {variable({1, 2, 2, 2, 2})});
  const Tensors pair = {variable_of({0.0, 0.5, -3.0}), variable_of({0.0, 0.2, 0.7})};
  check("huber", [](const Tensors& t) { return huber_loss(t[0], t[1]); }, pair);
  check("logits", [](const Tensors& t) { return binary_cross_entropy_with_logits(t[0], t[1]); }, pair);
}

TEST_CASE("padding repeats, reflects and wraps, and negative amounts crop") {
  const Tensor row = arange(5).view({1, 5});
  CHECK_VALUES(pad(row, {2, 1}, "reflect"), {{2, 1, 0, 1, 2, 3, 4, 3}});
  CHECK_VALUES(pad(row, {-2, 4}, "reflect"), {{2, 3, 4, 3, 2, 1, 0}});
  CHECK_VALUES(pad(row, {-6, 4}, "replicate"), {{4, 4, 4}});
  CHECK_VALUES(pad(row, {2, -2}, "circular"), {{1, 2, 0, 1, 2}});
  CHECK_VALUES(pad(row, {1, -3}, "constant", 7), {{7, 0, 1}});

  const Tensor images = randn({2, 3, 4, 5});
  for (const char* mode : {"reflect", "replicate", "circular"}) {
    const Tensor padded = pad(images.contiguous(MemoryFormat::ChannelsLast), {3, -1, 1, 2}, mode);
    CHECK(padded.is_contiguous(MemoryFormat::ChannelsLast));
    CHECK_SAME(padded, pad(images, {3, -1, 1, 2}, mode));
  }
  CHECK_ERROR(pad(row, {5, 0}, "reflect"), "pad:", "shorter than the size 5");
  CHECK_ERROR(pad(row, {6, 0}, "circular"), "wrap around once");
  CHECK_ERROR(pad(images, {1, 1}, "replicate"), "[2, 3, 4, 5]");
  CHECK_ERROR(pad(row, {1, 1}, "reflect", 1), "takes no value");
  CHECK_ERROR(pad(row, {1, 1}, "mirror"), "'mirror'");
}

TEST_CASE("average pooling of int64 rounds toward zero") {
  const Tensor pooled = avg_pool1d(tensor({{7, -8, -3, 4, 1}}), 2, 2, 1, false, false);
  CHECK(pooled.dtype() == kInt64);
  CHECK_VALUES(pooled, {{7, -5, 2}});
}

TEST_CASE("dropout2d drops whole channels") {
  manual_seed(0);
  const Tensor dropped = dropout2d(ones({40, 50, 2, 3}), {.p = 0.75});
  const Tensor channels = dropped.amax({2, 3});
  CHECK_SAME(dropped.amin({2, 3}), channels);
  CHECK(logical_or(channels == 0, channels == 4).all().item<bool>());
  CHECK_CLOSE(channels.mean(), ones({}), 0.15);
  CHECK(dropout2d(dropped, {.training = false}).is_same(dropped));
}

TEST_CASE("the losses stay finite at the edges of their domains") {
  const Tensor p = variable_of({0.0, 1.0, 0.0, 1.0});
  const Tensor wrong =
      binary_cross_entropy(p, tensor({0, 1, 1, 0}, kFloat64), {.reduction = Reduction::None});
  CHECK_VALUES(wrong, {0, 0, 100, 100});
  CHECK_VALUES(autograd::grad({wrong.sum()}, {p})[0], {0.0, 0.0, -1e12, 1e12});

  const Tensor logits = variable_of({-1e4, 1e4, -1e4, 1e4});
  const Tensor sure = binary_cross_entropy_with_logits(logits, tensor({0, 1, 1, 0}, kFloat64));
  CHECK_VALUES(sure, 5e3);
  CHECK_VALUES(autograd::grad({sure}, {logits})[0], {0.0, 0.0, -0.25, 0.25});

  // Losses far below the rounding of 1 keep their digits.
  CHECK_VALUES(binary_cross_entropy(tensor({1e-10}), zeros({1})) * 1e10, 1);
  CHECK_VALUES(binary_cross_entropy_with_logits(tensor({-30.0}), zeros({1})) * std::exp(30), 1);

  const Tensor far = variable_of({double{INFINITY}, 0.0});
  CHECK_VALUES(autograd::grad({smooth_l1_loss(far, zeros({2}))}, {far})[0], {0.5, 0.0});
  CHECK_VALUES(kl_div(tensor({-1.0, -2.0}), tensor({0.0, 1.0})), 1);
  CHECK_VALUES(l1_loss(full({70000}, 2, kFloat16), zeros({70000}, kFloat16)), 2);
}

TEST_CASE("layers take empty batches") {
  CHECK(conv1d(zeros({0, 2, 5}), zeros({3, 2, 2})).sizes() == IntArrayRef{0, 3, 4});
  CHECK(conv_transpose2d(zeros({0, 2, 1, 1}), zeros({2, 3, 2, 2})).sizes() == IntArrayRef{0, 3, 2, 2});
  CHECK(group_norm(zeros({0, 4, 3}), 2, ones({4})).sizes() == IntArrayRef{0, 4, 3});
  CHECK(instance_norm(zeros({0, 4, 3}), {.weight = ones({4})}).sizes() == IntArrayRef{0, 4, 3});
  CHECK(interpolate(zeros({0, 2, 1, 2, 3}), {.scale_factor = 2}).sizes() == IntArrayRef{0, 2, 2, 4, 6});
  CHECK(upsample_nearest2d(zeros({0, 1, 2, 2}), std::nullopt, {{2.0, 1.5}}).sizes() ==
        IntArrayRef{0, 1, 4, 3});
  CHECK(pad(zeros({0, 2, 3}), {1, 1}, "reflect").sizes() == IntArrayRef{0, 2, 5});
  CHECK(embedding(zeros({3, 2}), zeros({4, 0}, kInt64)).sizes() == IntArrayRef{4, 0, 2});
}

TEST_CASE("layers and losses refuse what PyTorch refuses") {
  const Tensor images = zeros({1, 2, 3, 3});
  CHECK_ERROR(conv1d(images, zeros({1, 2, 1})), "conv1d:", "[N,C,L]");
  CHECK_ERROR(max_pool1d(images[0], {2, 2}), "max_pool1d:", "one number");
  CHECK_ERROR(conv_transpose2d(images, zeros({3, 2, 1, 1})), "conv_transpose2d:", "[3, 2, 1, 1]");
  CHECK_ERROR(conv_transpose2d(images, zeros({2, 2, 1, 1}), {}, 2, 0, 2), "output padding");
  CHECK_ERROR(layer_norm(images, {2, 3}), "layer_norm:", "[2, 3]");
  CHECK_ERROR(layer_norm(images, 3, ones({3}, kFloat64)), "one dtype");
  CHECK_ERROR(group_norm(images, 3), "group_norm:", "3 groups");
  CHECK_ERROR(instance_norm(zeros({2, 3, 1})), "instance_norm:", "more than one value");
  CHECK_ERROR(embedding(zeros({3, 2}), tensor({3})), "embedding:", "index 3");
  CHECK_ERROR(embedding(zeros({3, 2}), tensor({1.0})), "int64 or int32");
  CHECK_ERROR(interpolate(images, {}), "interpolate:", "either a size or a scale factor");
  CHECK_ERROR(interpolate(images, {.size = 2, .mode = "linear"}), "takes 3 dimensions");
  CHECK_ERROR(interpolate(images, {.size = 2, .mode = "spline"}), "'spline'");
  CHECK_ERROR(interpolate(images, {.size = 2, .align_corners = false}), "no align_corners");
  CHECK_ERROR(interpolate(images, {.scale_factor = NAN}), "out of range");
  CHECK_ERROR(upsample_bilinear2d(images, {0, 2}, true), "upsample_bilinear2d:", "[0, 2]");
  CHECK_ERROR(binary_cross_entropy(images + 2, images), "'input' must hold probabilities");
  CHECK_ERROR(binary_cross_entropy_with_logits(images, images[0]), "'target' must have shape");
  CHECK_ERROR(huber_loss(images, images, {.delta = 0}), "delta must be positive");
}

TEST_SUITE_END();

}  // namespace tenon::test
