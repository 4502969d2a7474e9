#include "checks.h"
#include "ops/toolkit/cpu/gemm/tile.h"

namespace tenon::test {
namespace {

constexpr Quantization kBoth[] = {Quantization::Int8, Quantization::Int4};

// On each SIMD target, with and without the stand-ins for the instructions that multiply in groups.
void on_each_path(const std::function<void()>& body) {
  for (const bool forced : {true, false}) {
    cpu::set_groups_forced(forced);
    on_each_simd_target(body);
  }
}

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE("quantised weights have the documented layout") {
  const Tensor weight = zeros({18, 40});
  weight[17].slice(0, 0, 32).copy_((arange(32) % 16 - 8) * 0.5);
  weight[17][21].fill_(3.5);
  const QuantizedTensor four = quantize_weight(weight, Quantization::Int4);
  CHECK(four.codes.sizes() == IntArrayRef{2, 2, 4, 16, 4});
  CHECK_VALUES(four.scales[1].select(1, 1), {0.5, 0.0});
  CHECK_VALUES(four.codes[1][0][1][1], {0x44, 0xF5, 0x66, 0x77});
  CHECK_SAME(dequantize(four), weight);
  const QuantizedTensor eight = quantize_weight(tensor({{127.0, -3.0, 0.0, 5.0, 1.0}}), Quantization::Int8);
  CHECK_VALUES(eight.codes[0][0].select(1, 0).slice(0, 0, 2), {{255, 125, 128, 133}, {129, 128, 128, 128}});
}

TEST_CASE(
    "rounding moves a weight by at most a step, at any magnitude, and the kernels choose the reference's "
    "codes") {
  manual_seed(1);
  const Tensor weight = randn({2, 37, 300}) * logspace(-20, 20, 37).unsqueeze(1);
  for (const Quantization bits : kBoth) {
    const QuantizedTensor expected = by_references([&] { return quantize_weight(weight, bits); });
    on_each_simd_target([&] {
      CHECK_SAME(quantize_weight(weight, bits).codes, expected.codes);
      CHECK_SAME(dequantize(expected), by_references([&] { return dequantize(expected); }));
    });
    const Tensor error = (dequantize(expected) - weight).abs() / weight.abs().amax(2, true);
    CHECK(error.max().item<double>() < (bits == Quantization::Int8 ? 0.008 : 0.13));
    const QuantizedTensor matrix = quantize_weight(weight[1], bits);
    const Tensor rows = tensor({{36, 0}, {16, 36}});
    CHECK_SAME(quantized_embedding(matrix, rows), embedding(dequantize(matrix), rows));
    CHECK_ERROR(quantized_embedding(matrix, tensor({37})), "index 37 is out of range for 37 rows");
  }
}

TEST_CASE("quantised products agree with their references, forward and backward, on every path") {
  manual_seed(2);
  for (const Quantization bits : kBoth) {
    for (const auto& [rows, out, in] :
         std::vector<std::array<int64_t, 3>>{{1, 48, 64}, {3, 301, 290}, {101, 33, 95}}) {
      const auto routing = moe::Routing::from_indices(randint(2, {rows}) * 2, 3);
      const QuantizedTensor weights = quantize_weight(randn({3, out, in}), bits);
      const Tensor upstream = randn({rows, out});
      for (const Dtype dtype : {kFloat32, kBFloat16}) {
        const Tensor x = randn({rows, in}).to(dtype).requires_grad_();
        for (const bool rounds : {false, true}) {
          const auto results = [&] {
            const Tensor y = moe::quantized_grouped_linear(x, weights, routing, rounds);
            return cat({y, autograd::grad({y}, {x}, {upstream.to(dtype)})[0]}, 1);
          };
          const Tensor expected = by_references(results);
          on_each_path([&] { CHECK_CLOSE(results(), expected, dtype == kFloat32 ? 4e-6 : 1.6e-2); });
        }
      }
    }
  }
}

TEST_CASE("the integer sums are exact at their extremes, and a row's bits depend on nothing else") {
  for (const Quantization bits : kBoth) {
    QuantizedTensor weight = quantize_weight(ones({2, 64}), bits);
    weight.scales.fill_(1);
    // Each pair's codes add up to 128, or one of them is 127.
    const Tensor signs = stack({ones({64}), -ones({64}), 1 - 2 * (arange(64) / 2).floor().remainder(2),
                                arange(64) % 2 * 2.0F}) *
                         63.5;
    for (const int code : {0, 255}) {
      weight.codes.fill_(code);
      on_each_path([&] {
        CHECK_CLOSE(quantized_linear(signs, weight), linear(signs.round(), dequantize(weight)), 1e-6);
      });
    }
    weight = quantize_weight(randn({200, 130}), bits);
    const Tensor x = randn({150, 130});
    x[3][77].fill_(INFINITY);
    x[4].zero_();
    const Tensor y = quantized_linear(x, weight);
    CHECK(y[3].isnan().all().item<bool>());
    CHECK_SAME(y[4], zeros({200}));
    const ThreadCount threads(5);
    CHECK_SAME(quantized_linear(x[149], weight), y[149]);
  }
  CHECK_ERROR(quantized_linear(ones({2, 31}), quantize_weight(ones({4, 30}), Quantization::Int8)),
              "30 input features");
}

TEST_SUITE_END();

}  // namespace tenon::test
