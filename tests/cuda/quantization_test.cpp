// Quantised weights on the GPU, against the CPU.

#include <tenon/quantized.h>

#include <cmath>

#include "ops/quantization/ops.h"
#include "same_on_gpu.h"

namespace tenon::test {
namespace {

// The scales are 1/4 or -1/4, so products with small whole numbers are exact in any order.
op::TensorPair exact_weights(IntArrayRef sizes, int64_t bits) {
  const auto [codes, scales] = op::quantize(randn(sizes), bits);
  return {codes, scales.sign() / 4};
}

}  // namespace

TEST_SUITE_BEGIN("cuda_quantization");

TEST_CASE("dequantising takes ragged blocks and groups, in every dtype") {
  manual_seed(0);
  for (const int64_t bits : {4, 8}) {
    for (const int64_t columns : {75, 104}) {
      const auto [codes, scales] = op::quantize(randn({3, 37, columns}), bits);
      for (const Dtype dtype : {kFloat32, kBFloat16, kFloat16, kFloat64}) {
        check_same_on_gpu([=](const Tensors& t) { return op::dequantize(t[0], t[1], 37, columns, dtype); },
                          {codes, scales});
      }
    }
  }
}

TEST_CASE("a quantised product is exact for few rows and for many, in a stack too") {
  manual_seed(1);
  using Offsets = std::vector<int64_t>;
  for (const int64_t bits : {4, 8}) {
    for (const auto& [rows, columns, offsets] : {std::tuple<int64_t, int64_t, Offsets>{2, 1100, {}},
                                                 {9, 70, {}},
                                                 {5, 70, {0, 2, 2, 5}},
                                                 {21, 64, {0, 0, 20, 21}}}) {
      const auto [codes, scales] =
          exact_weights(offsets.empty() ? DimVector{19, columns} : DimVector{3, 19, columns}, bits);
      check_same_on_gpu(
          [&offsets = offsets](const Tensors& t) {
            return op::quantized_product(t[0], t[1], t[2], offsets, 19, false, false);
          },
          {randint(-3, 4, {rows, columns + 1}, kFloat32).slice(1, 1).requires_grad_(), codes, scales});
    }
  }
}

TEST_CASE("inputs are rounded as on the CPU, and a NaN spoils only its own row") {
  manual_seed(2);
  const QuantizedTensor weight = quantize_weight(randn({20, 45}) / 8, Quantization::Int8);
  const Function product = [](const Tensors& t) { return quantized_linear(t[0], {t[1], t[2], 20, 45}); };
  for (const int64_t rows : {3, 11}) {
    const Tensor input = randn({rows, 45});
    input[1][40] = NAN;
    input[2].slice(0, 0, 32).zero_();
    check_same_on_gpu(product, {input, weight.codes, weight.scales}, 1e-5);
  }
  const Tensors there = {randn({1, 45}, kCUDA), weight.codes.cuda(), weight.scales.cuda()};
  CHECK(launches_of([&] { product(there); }) == 1);
}

TEST_SUITE_END();

}  // namespace tenon::test
