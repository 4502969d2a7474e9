#include "trial.h"

#include <tenon/autograd.h>
#include <tenon/factories.h>
#include <tenon/pointwise.h>
#include <tenon/random.h>

#include <algorithm>
#include <cmath>

namespace tenon::bench {
namespace {

Tensor draw_integers(Values values, IntArrayRef sizes, Dtype dtype) {
  if (values == Values::NearOne) return ones(sizes, dtype);
  const bool positive = values == Values::Positive || dtype == kUInt8;
  return randint(positive ? 1 : -100, 100, sizes, dtype);
}

Tensor draw_floats(Values values, IntArrayRef sizes, Dtype dtype) {
  const Tensor numbers = empty(sizes, dtype);
  switch (values) {
    case Values::Positive:
      return numbers.uniform_(0.5, 2);
    case Values::Unit:
      return numbers.uniform_(0.05, 0.95);
    case Values::AboveOne:
      return numbers.uniform_(1.5, 3);
    case Values::NearOne:
      return numbers.uniform_(0.97, 1.03);
    case Values::Weights: {
      const double bound = 1 / std::sqrt(static_cast<double>(numbers[0].numel()));
      return numbers.uniform_(-bound, bound);
    }
    case Values::Definite: {
      const double bound = 0.17 / std::sqrt(static_cast<double>(sizes.back()));
      numbers.uniform_(-bound, bound);
      return numbers + numbers.mT() + eye(sizes.back(), dtype);
    }
    default:
      return numbers.uniform_(-2, 2);
  }
}

Tensor draw(const Input& input, const Variant& variant) {
  const Shape& shape = variant.large ? input.large : input.small;
  std::vector<int64_t> sizes(shape.begin(), std::ranges::find(shape, 0));
  const int64_t bound = variant.large ? input.large_bound : input.small_bound;
  if (input.values == Values::Indices) return randint(bound, sizes);
  if (input.values == Values::Distinct) {
    const int64_t count = std::exchange(sizes.back(), bound);
    return rand(sizes).argsort().narrow(-1, 0, count).contiguous();
  }
  if (input.values == Values::Mask || variant.dtype == kBool) return rand(sizes) < 0.5;
  const auto draw_numbers = is_floating_point(variant.dtype) ? draw_floats : draw_integers;
  Tensor numbers = draw_numbers(input.values, sizes, variant.dtype);
  if (input.values == Values::Sorted) return std::get<0>(numbers.sort());
  return numbers;
}

Tensor with_swapped_strides(const Tensor& values, int64_t dim, int64_t other) {
  return values.transpose(dim, other).contiguous().transpose(dim, other);
}

Tensor with_strides(const Tensor& values, Strides strides, bool first) {
  if (strides == Strides::Heads) return with_swapped_strides(values, 1, 2);
  if (strides == Strides::Usual) {
    if (values.dim() == 4) return values.contiguous(MemoryFormat::ChannelsLast);
    if (!first) return values;
    if (values.dim() > 1 && values.size(-1) > 1 && values.size(-2) > 1) {
      return with_swapped_strides(values, -2, -1);
    }
  }
  std::vector<int64_t> sizes = values.sizes().vec();
  sizes.back() *= 2;
  return values.new_empty(sizes).slice(-1, 0, sizes.back(), 2).copy_(values);
}

bool allows(const Case& entry, const Variant& variant) {
  const auto has = [&](Traits trait) { return (entry.traits & trait) != 0; };
  const bool floating = is_floating_point(variant.dtype);
  if (!has(floating ? kFloats : variant.dtype == kBool ? kBools : kIntegers)) return false;
  if (has(kNoHalves) && element_size(variant.dtype) == 2) return false;
  if (variant.backward && (!floating || has(kForwardOnly))) return false;
  return !(variant.large && has(kSmallOnly)) && !(variant.strided && has(kContiguousOnly));
}

}  // namespace

const std::vector<const Case*>& all_cases() {
  static const std::vector<const Case*> cases = [] {
    std::vector<const Case*> all;
    for (const auto table :
         {pointwise_cases(), reduction_cases(), copy_cases(), index_cases(), product_cases(), layer_cases(),
          module_cases(), linalg_cases(), composed_cases(), spatial_cases()}) {
      for (const Case& entry : table) all.push_back(&entry);
    }
    return all;
  }();
  return cases;
}

std::vector<Variant> variants_of(const Case& entry) {
  std::vector<Variant> variants;
  for (const Dtype dtype :
       {kFloat32, kBFloat16, kFloat64, kFloat16, kInt64, kInt32, kInt16, kInt8, kUInt8, kBool}) {
    for (int choices = 0; choices < 8; ++choices) {
      const Variant variant{dtype, (choices & 4) != 0, (choices & 2) != 0, (choices & 1) != 0};
      if (allows(entry, variant)) variants.push_back(variant);
    }
  }
  return variants;
}

Trial::Trial(const Case& entry, const Variant& variant, Device device) : backward_(variant.backward) {
  manual_seed(0);
  for (size_t i = 0; i < kMostInputs && entry.inputs[i].small[0] > 0; ++i) {
    const Input& input = entry.inputs[i];
    Tensor values = draw(input, variant).to(device);
    if (variant.strided) values = with_strides(values, input.strides, i == 0).detach();
    if (backward_ && input.differentiable && values.is_floating_point()) values.requires_grad_();
    inputs_[i] = values;
  }
  call_ = entry.tenon.prepare != nullptr ? entry.tenon.prepare(inputs_) : entry.tenon.call;
  if (!backward_) return;
  for (const Tensor& input : inputs_) {
    if (input.defined() && input.requires_grad()) differentiated_.push_back(input);
  }
  const Tensor output = call_(inputs_).tensors[0];
  if (output.requires_grad()) output_gradient_ = empty_like(output).uniform_(-0.5, 1);
}

std::vector<Tensor> Trial::gradients(const Outputs& outputs) const {
  return autograd::grad({outputs.tensors[0]}, differentiated_, {output_gradient_});
}

void Trial::run() const {
  const Outputs outputs = call_(inputs_);
  if (backward_) gradients(outputs);
}

std::vector<Tensor> Trial::results() const {
  const Outputs outputs = call_(inputs_);
  std::vector<Tensor> all;
  for (const Tensor& output : outputs.tensors) {
    if (output.defined()) all.push_back(output);
  }
  if (backward_) std::ranges::copy(gradients(outputs), std::back_inserter(all));
  return all;
}

}  // namespace tenon::bench
