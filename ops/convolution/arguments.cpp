// What the convolutions of images and of volumes do alike with their arguments.

#include <algorithm>

#include "ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

int64_t transposed_size(const WindowAxis& axis, int64_t input_size, int64_t output_padding) {
  TENON_CHECK(output_padding >= 0 && output_padding < std::max(axis.stride, axis.dilation),
              "the output padding must be from 0 to one less than the larger of the stride {} and the "
              "dilation {}, got {}",
              axis.stride, axis.dilation, output_padding);
  TENON_CHECK(input_size > 0 && input_size <= INT32_MAX,
              "each spatial size of the input must be from 1 to {}, got {}", INT32_MAX, input_size);
  const int64_t size = (input_size - 1) * axis.stride - 2 * axis.padding + axis.reach() + output_padding;
  TENON_CHECK(
      size > 0,
      "the padding {} leaves an output of size {}, but the output size must be positive; use less padding",
      axis.padding, size);
  return size;
}

Tensor padded_if_needed(const Tensor& input, IntArrayRef amounts) {
  return std::ranges::max(amounts) == 0 ? input : constant_pad_nd(input, amounts);
}

}  // namespace

void check_groups(IntArrayRef input, IntArrayRef weight, int64_t groups) {
  TENON_CHECK(groups > 0 && weight[0] >= groups && weight[0] % groups == 0,
              "the {} filters of a weight of shape {} do not divide into {} groups", weight[0], weight,
              groups);
  TENON_CHECK(input[1] == weight[1] * groups,
              "a weight of shape {} with groups = {} takes {} channels, but the input has shape {}", weight,
              groups, weight[1] * groups, input);
}

Tensor pad_to_same(const Tensor& input, std::string_view padding, IntArrayRef stride,
                   std::initializer_list<WindowAxis*> axes) {
  TENON_CHECK(padding == "same", "the padding must be 'valid' or 'same', got '{}'", padding);
  DimVector extra;
  for (WindowAxis* axis : axes) {
    TENON_CHECK(axis->stride == 1, "padding 'same' needs stride 1, got {}", stride);
    axis->padding = (axis->reach() - 1) / 2;
    extra.append({0, (axis->reach() - 1) % 2});
  }
  return padded_if_needed(input, extra);
}

void check_transposed(const Tensor& input, const Tensor& weight, const OptionalTensor& bias, int64_t groups) {
  TENON_CHECK(weight.dim() == input.dim() && weight.size(0) == input.size(1),
              "an input of shape {} takes a weight [{},K,{}], got shape {}", input.sizes(), input.size(1),
              input.dim() == 4 ? "R,S" : "T,R,S", weight.sizes());
  TENON_CHECK(groups > 0 && input.size(1) % groups == 0,
              "the input's {} channels do not divide into {} groups", input.size(1), groups);
  check_same_dtype("input", input, "weight", weight);
  check_same_dtype("input", input, "bias", bias);
  check_sizes("bias", bias, weight.size(1) * groups);
}

std::pair<Tensor, DimVector> as_output_gradient(const Tensor& input, int64_t channels,
                                                ArrayRef<WindowAxis> axes, IntArrayRef output_padding) {
  const int64_t count = std::ssize(axes);
  const DimVector extra = per_axis("output padding", output_padding, count);
  DimVector sizes = {input.size(0), channels};
  for (int64_t i = 0; i < count; ++i) sizes.push_back(transposed_size(axes[i], input.size(2 + i), extra[i]));
  // Output padding of a whole stride or more belongs to windows beyond the input, which count as zeros.
  DimVector beyond;
  for (int64_t i = count - 1; i >= 0; --i) beyond.append({0, extra[i] / axes[i].stride});
  return {padded_if_needed(input, beyond), sizes};
}

}  // namespace tenon
