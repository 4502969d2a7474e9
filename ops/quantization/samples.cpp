#include "sample_makers.h"

namespace tenon::detail {

void add_quantization_samples(SampleTable& table) {
  for (const char* name : {"tenon::quantize_weight", "tenon::dequantize", "tenon::quantized_linear"})
    table[name].needs = kBFloat16;
  const Ints offsets = {0, 3, 3, 4};
  for (const int64_t bits : {4, 8}) {
    table.add("quantize_weight", {constant({19, 37}), bits});
    table.add("quantize_weight", {constant({2, 3, 5}) * tensor({0.0, 1.0}).view({2, 1, 1}), bits});
    table.add("quantize_weight", {constant({0, 3}), bits});

    const auto [codes, scales] = op::quantize(constant({18, 35}) / 4, bits);
    table.add("dequantize", {codes, scales, 18, 35, kFloat32});
    table.add("quantized_linear", {x({2, 35}), codes, scales, Ints{}, 18, false, false});
    table.add("quantized_linear", {x({18}), codes, scales, Ints{}, 35, true, false});
    // The gradient ignores the rounding of the input, so finite differences cannot check it.
    table.add("quantized_linear", {constant({2, 2, 35}), codes, scales, Ints{}, 18, false, true});
    table.add("quantized_linear", {x({0, 35}), codes, scales, Ints{}, 18, false, false});

    const auto [stack_codes, stack_scales] = op::quantize(constant({3, 2, 5}), bits);
    table.add("dequantize", {stack_codes, stack_scales, 2, 5, kFloat32});
    table.add("quantized_linear", {x({4, 5}), stack_codes, stack_scales, offsets, 2, false, false});
    table.add("quantized_linear", {constant({4, 5}), stack_codes, stack_scales, offsets, 2, false, true});

    const auto [no_codes, no_scales] = op::quantize(constant({3, 0}), bits);
    table.add("dequantize", {no_codes, no_scales, 3, 0, kFloat32});
    table.add("quantized_linear", {constant({2, 0}), no_codes, no_scales, Ints{}, 3, false, true});
  }
}

}  // namespace tenon::detail
