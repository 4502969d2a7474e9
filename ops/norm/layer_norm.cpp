// Normalisation of each row, where a row is the last `rank` dimensions. Layer norm centres it first and RMS
// norm does not. The backward finds the row's statistics again, which costs little while it is in the cache.

#include <limits>

#include "ops.h"
#include "ops/reduction/sum_of_squares.h"

namespace tenon {
namespace {

using Optional = OptionalTensor;

IntArrayRef row_sizes(const Tensor& input, int64_t rank) {
  TENON_CHECK(rank >= 1 && rank <= input.dim(), "cannot normalise the last {} dimensions of shape {}", rank,
              input.sizes());
  return input.sizes().slice(input.dim() - rank);
}

void check_parameter(const char* name, const Tensor& parameter, IntArrayRef sizes, const Tensor& input) {
  check_sizes(name, parameter, sizes);
  if (parameter.defined() && parameter.dtype() != detail::widened(input.dtype())) {
    check_same_dtype("input", input, name, parameter);
  }
}

TensorSpec forward_shape(const Tensor& input, int64_t rank, const Optional& weight, const Optional& bias,
                         double /*eps*/) {
  check_floating("input", input);
  check_parameter("weight", weight, row_sizes(input, rank), input);
  check_parameter("bias", bias, row_sizes(input, rank), input);
  check_same_dtype("weight", weight, "bias", bias);
  return {.sizes = input.sizes(), .dtype = input.dtype()};
}

std::vector<TensorSpec> backward_shape(const Tensor& grad, const Tensor& input, int64_t rank,
                                       const Optional& weight, double eps, bool affine) {
  const TensorSpec whole = forward_shape(input, rank, weight, {}, eps);
  check_same_dtype("grad", grad, "input", input);
  check_sizes("grad", grad, input.sizes());
  if (!affine) return {whole};
  const TensorSpec row{.sizes = row_sizes(input, rank), .dtype = detail::widened(input.dtype())};
  return {whole, row, row};
}

// The rows along one last dimension, and the inverse of each one's deviation.
op::TensorPair normalised_rows(const Tensor& input, int64_t rank, double eps, bool centres) {
  const Tensor rows = widen(input).flatten(-rank);
  return normalised_by_rms(centres ? centred(rows, -1) : rows, -1, eps);
}

template <bool kCentred>
Tensor forward_reference(const Tensor& input, int64_t rank, const Optional& weight, const Optional& bias,
                         double eps) {
  Tensor y = std::get<0>(normalised_rows(input, rank, eps, kCentred)).reshape(input.sizes());
  if (weight.defined()) y = y * weight;
  return (bias.defined() ? y + bias : y).to(input.dtype());
}

template <bool kCentred>
std::vector<Tensor> backward_reference(const Tensor& grad, const Tensor& input, int64_t rank,
                                       const Optional& weight, double eps, bool affine) {
  const auto [normalised, inverse_deviation] = normalised_rows(input, rank, eps, kCentred);
  const Tensor dy = widen(grad);
  const Tensor weighted = (weight.defined() ? dy * weight : dy).flatten(-rank);
  Tensor dx = weighted - normalised * (weighted * normalised).mean(-1, true);
  if (kCentred) dx = dx - weighted.mean(-1, true);
  dx = (dx * inverse_deviation).reshape(input.sizes()).to(input.dtype());
  if (!affine) return {dx};
  const IntArrayRef row = row_sizes(input, rank);
  return {dx, (dy * normalised.reshape(input.sizes())).sum_to_size(row), dy.sum_to_size(row)};
}

template <op::RowNorm& kForward, op::RowNormBackward& kBackward, bool kCentred>
void declare(const std::string& name) {
  kForward.declare({
      .name = name,
      .arguments = {"input", "rank", "weight", "bias", "eps"},
      .traits = {.autocast = AutocastClass::Float32},
      .shape = forward_shape,
      .reference = forward_reference<kCentred>,
      .gradient =
          [](Recorder& recorder, const Tensor& input, int64_t rank, const Optional& weight,
             const Optional& /*bias*/, double eps) {
            return [x = recorder.save(input), w = recorder.save(weight), rank, eps](BackwardPass& pass) {
              std::vector<Tensor> gradients =
                  kBackward(pass.grad(), pass[x], rank, pass[w], eps, pass.needs(1) || pass.needs(2));
              for (size_t i = 0; i < gradients.size(); ++i) pass.set(i, std::move(gradients[i]));
            };
          },
  });
  // Gives the gradient of the input and, if `affine`, those of the weight and the bias.
  declare_through_reference(kBackward, name + "_backward",
                            {"grad", "input", "rank", "weight", "eps", "affine"}, backward_shape,
                            backward_reference<kCentred>);
}

int64_t checked_rank(const char* name, const Tensor& input, IntArrayRef normalized_shape) {
  const int64_t rank = std::ssize(normalized_shape);
  TENON_CHECK(input.defined(), "{}: the input is an undefined tensor", name);
  TENON_CHECK(rank >= 1 && rank <= input.dim() && row_sizes(input, rank) == normalized_shape,
              "{}: normalized_shape must list the last sizes of the input's shape {}, got {}", name,
              input.sizes(), normalized_shape);
  return rank;
}

}  // namespace

void declare_layer_norm() {
  declare<op::layer_norm, op::layer_norm_backward, true>("tenon::layer_norm");
  declare<op::rms_norm, op::rms_norm_backward, false>("tenon::rms_norm");
}

Tensor layer_norm(const Tensor& input, IntArrayRef normalized_shape, const OptionalTensor& weight,
                  const OptionalTensor& bias, double eps, bool /*cudnn_enable*/) {
  return op::layer_norm(input, checked_rank("layer_norm", input, normalized_shape), weight, bias, eps);
}

Tensor rms_norm(const Tensor& input, IntArrayRef normalized_shape, const OptionalTensor& weight,
                std::optional<double> eps) {
  const int64_t rank = checked_rank("rms_norm", input, normalized_shape);
  const Dtype wide = detail::widened(input.dtype());
  const double epsilon =
      wide == kFloat64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
  // As in PyTorch, this weight may have any dtype.
  const bool fits = !weight.defined() || weight.dtype() == input.dtype();
  return op::rms_norm(input, rank, fits ? weight : OptionalTensor(weight.to(wide)), {},
                      eps.value_or(epsilon));
}

}  // namespace tenon
