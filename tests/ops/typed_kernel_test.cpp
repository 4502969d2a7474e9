// The kernels in the dtypes beside float32, in both layouts, on every path that some CPU takes.

#include <array>

#include "checks.h"
#include "ops/convolution/ops.h"
#include "ops/toolkit/cpu/gemm/gemm.h"

namespace tenon::test {
namespace {

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensor(const Tensors&)>;

int64_t draw(int64_t low, int64_t high) { return randint(low, high + 1, {}).item<int64_t>(); }

// Sums of their products are exact in float32, so a result has one right value however it is summed.
Tensor small_integers(IntArrayRef sizes) { return randint(-3, 4, sizes, kFloat64); }

// With the widening kernels, and with those that multiply in groups, or their stand-ins.
void on_each_path(const std::function<void()>& body) {
  for (const bool forced : {true, false}) {
    CAPTURE(forced);
    cpu::set_groups_forced(forced);
    on_each_simd_target(body);
  }
}

Tensors with_gradients(const Function& f, const Tensors& inputs, Dtype dtype) {
  Tensors leaves;
  leaves.reserve(inputs.size());
  for (const Tensor& input : inputs) leaves.push_back(input.to(dtype).detach().requires_grad_());
  const Tensor output = f(leaves);
  const Tensor weights = (rand(output.sizes(), Generator(3)) * 5).floor() - 2;
  Tensors results = autograd::grad({output}, leaves, {empty_like(output).copy_(weights)});
  results.push_back(output);
  return results;
}

// Every result must be the reference's, rounded once, or within that many units in the last place of it.
void check_16_bits(const Function& f, const Tensors& inputs, double units = 0) {
  for (const auto& [dtype, unit] : {std::pair(kBFloat16, 0x1p-7), std::pair(kFloat16, 0x1p-10)}) {
    Tensors rounded;
    for (const Tensor& input : inputs) rounded.push_back(input.to(dtype));
    const Tensors exact = by_references([&] { return with_gradients(f, rounded, kFloat64); });
    const auto check = [&, dtype = dtype, unit = unit] {
      const Tensors fast = with_gradients(f, rounded, dtype);
      for (size_t i = 0; i < fast.size(); ++i) {
        INFO(dtype, ", result ", i);
        CHECK_CLOSE(fast[i], exact[i].to(dtype), units * unit);
      }
    };
    dtype == kBFloat16&& units == 0 ? on_each_path(check) : on_each_simd_target(check);
  }
}

Tensor in_layout(const Tensor& images, bool channels_last) {
  return images.contiguous(channels_last ? MemoryFormat::ChannelsLast : MemoryFormat::Contiguous);
}

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE("products are exact in every dtype, orientation and way of cutting them") {
  manual_seed(1);
  // Tails, several layers, pieces of k, a shared right side, one row, one column and a few dot products.
  const std::array<int64_t, 3> cases[] = {{7, 19, 5},   {13, 70, 33},  {9, 66, 1031}, {400, 9, 12},
                                          {5, 6, 2100}, {1, 70, 1100}, {2, 33, 130},  {70, 1, 200},
                                          {60, 3, 64},  {130, 20, 18}};
  for (const auto& [m, n, k] : cases) {
    const Tensor a = small_integers({m, k});
    const Tensor b = small_integers({k, n});
    const Tensor bias = small_integers({n});
    const Tensor exact = by_references([&] { return mm(a, b); });
    for (const Dtype dtype : {kBFloat16, kFloat16, kFloat64, kInt64, kInt32, kInt8, kUInt8}) {
      INFO(m, "x", n, "x", k, " in ", dtype);
      const auto held = [&](const Tensor& t) {
        return t.to(is_floating_point(dtype) ? kFloat64 : kInt64).to(dtype);
      };
      const Tensor left = held(a);
      const Tensor right = held(b);
      const auto check = [&] {
        CHECK_SAME(mm(left, right), held(exact));
        CHECK_SAME(mm(in_reverse_order(left), right), held(exact));
        CHECK_SAME(mm(with_gaps(left), with_gaps(right)), held(exact));
        CHECK_SAME(linear(left, right.t().contiguous(), held(bias)), held(exact + bias));
      };
      dtype == kBFloat16 || dtype == kInt8 ? on_each_path(check) : on_each_simd_target(check);
    }
  }
}

TEST_CASE("a factor that starts in the middle of a word is multiplied like any other") {
  const Tensor a = small_integers({9, 65}).to(kBFloat16).narrow(1, 1, 64);
  const Tensor w = small_integers({40, 66}).to(kBFloat16).narrow(1, 1, 64);
  const Tensor exact = by_references([&] { return linear(a.to(kFloat64), w.to(kFloat64)); }).to(kBFloat16);
  on_each_path([&] {
    CHECK_SAME(linear(a, w), exact);
    CHECK_SAME(linear(a[0], w), exact[0]);
  });
}

TEST_CASE("a packed matrix serves many products, and bytes can give their full sums") {
  const Tensor b = randint(-128, 128, {1100, 70}, kInt8);
  on_each_path([&] {
    const cpu::PackedMatrix packed(cpu::matrix_in(b), 1100, 70);
    for (const int64_t rows : {3, 100}) {
      const Tensor a = randint(0, 256, {rows, 1100}, kUInt8);
      const Tensor c = empty({rows, 70}, kInt32);
      cpu::gemm({.m = rows,
                 .n = 70,
                 .k = 1100,
                 .a = cpu::matrix_in(a),
                 .b = cpu::matrix_in(b),
                 .c = c.data_ptr(),
                 .c_dtype = kInt32,
                 .packed = &packed});
      CHECK_SAME(c, mm(a.to(kFloat32), b.to(kFloat32)));
    }
  });
}

TEST_CASE("16-bit convolutions round once, for random windows, groups and layouts") {
  manual_seed(4);
  set_winograd_enabled(false);
  for (int trial = 0; trial < 24; ++trial) {
    const bool depthwise = trial % 6 == 5;
    const int64_t groups = depthwise ? draw(16, 21) : trial % 3 == 0 ? draw(2, 3) : 1;
    const int64_t most = trial % 4 == 1 ? 1 : 3;
    const Window window = Window::from({draw(1, most), draw(1, most)}, {draw(1, most), draw(1, most)},
                                       {draw(0, most - 1), draw(0, most - 1)}, {draw(1, 2), draw(1, 2)});
    const Tensor x = small_integers({draw(1, 3), groups * (depthwise ? 1 : draw(1, 18)),
                                     window.rows.reach() + draw(0, 5), window.columns.reach() + draw(0, 17)});
    const Tensor w = small_integers(
        {groups * (depthwise ? 1 : draw(1, 20)), x.size(1) / groups, window.rows.taps, window.columns.taps});
    CAPTURE(trial);
    check_16_bits(
        [&](const auto& v) { return op::conv2d(v[0], v[1], v[2], window, groups); },
        {in_layout(x, draw(0, 1) == 1), in_layout(w, draw(0, 2) == 2), small_integers({w.size(0)})});
  }
  set_winograd_enabled(true);
}

TEST_CASE("16-bit layers are within rounding of their references, in both layouts") {
  manual_seed(5);
  for (const bool channels_last : {false, true}) {
    CAPTURE(channels_last);
    const Tensor x = in_layout(randn({3, 20, 9, 19}), channels_last);
    const Tensors affine = {x, randn({20}), randn({20})};
    check_16_bits([](const auto& v) { return conv2d(v[0], v[1], {}, 1, 1); }, {x, randn({24, 20, 3, 3})}, 1);
    check_16_bits(
        [](const auto& v) {
          return batch_norm(v[0], {}, {}, {.weight = v[1], .bias = v[2], .training = true});
        },
        affine, 1);
    check_16_bits([](const auto& v) { return group_norm(v[0], 4, v[1], v[2]); }, affine, 1);
    check_16_bits([](const auto& v) { return layer_norm(v[0], {19}, v[1]); }, {x, randn({19})}, 1);
    check_16_bits([](const auto& v) { return max_pool2d(v[0], 3, 2, 1); }, {x}, 1);
    check_16_bits([](const auto& v) { return avg_pool2d(v[0], 3, 2, 1); }, {x}, 1);
    check_16_bits([](const auto& v) { return v[0].softmax(1); }, {x}, 2);
    check_16_bits([](const auto& v) { return v[0].log_softmax(3); }, {x}, 2);
    check_16_bits([](const auto& v) { return swiglu(v[0], v[1]); }, {x, randn_like(x)}, 1);
  }
}

TEST_CASE("pooling and interpolation give the same values in both layouts, across bands") {
  const Tensor x = randn({2, 24, 45, 37});
  const Function functions[] = {
      [](const Tensors& v) { return max_pool2d(v[0], 3, 2, 1); },
      [](const Tensors& v) { return avg_pool2d(v[0], 2); },
      [](const Tensors& v) { return interpolate(v[0], {.size = {70, 50}, .mode = "bilinear"}); }};
  for (const Function& f : functions) {
    check_against_float64(f, {x});
    CHECK_SAME(f({x}), f({in_layout(x, true)}));
  }
}

TEST_CASE("float64 powers and logarithms are exact where the result is whole") {
  const Tensor n = arange(0, 23, kFloat64);
  const Tensor tens = full({22}, 10, kFloat64).cumprod(0);
  on_each_simd_target([&] {
    CHECK_SAME(pow(full({22}, 10, kFloat64), n.slice(0, 1)), tens);
    const Tensor bases = arange(-60, 61, kFloat64).view({-1, 1});
    CHECK_SAME(pow(bases, n.slice(0, 1, 9)), bases.expand({-1, 8}).cumprod(1));
    CHECK_SAME(tens.log10(), n.slice(0, 1));
    CHECK_SAME((n * 40).exp2().log2(), n * 40);
  });
}

TEST_SUITE_END();

}  // namespace tenon::test
