#include "tenon/gradcheck.h"

#include <algorithm>
#include <cmath>
#include <ostream>

#include "ops/support/rules.h"
#include "tenon/autograd.h"

namespace tenon {
namespace {

// A copy, since the value may be a view of the input that is being nudged.
Tensor flat_doubles(const Tensor& tensor) {
  return tensor.detach().to(kCPU, kFloat64, false, true).reshape({-1});
}

// A view of one element, counted in row-major order.
Tensor element(const Tensor& tensor, int64_t index) {
  int64_t offset = tensor.storage_offset();
  for (int64_t d = tensor.dim(); d-- > 0; index /= tensor.size(d)) {
    offset += index % tensor.size(d) * tensor.stride(d);
  }
  return tensor.detach().as_strided({}, {}, offset);
}

std::vector<Tensor> requiring_grad(const std::vector<Tensor>& inputs) {
  std::vector<Tensor> chosen;
  std::ranges::copy_if(inputs, std::back_inserter(chosen), &Tensor::requires_grad);
  TENON_CHECK(!chosen.empty(), "no input requires grad");
  return chosen;
}

// For each input, [input elements, output elements]. An output without a graph has a Jacobian of zeros.
std::vector<Tensor> analytical_jacobians(const Tensor& output, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> jacobians;
  jacobians.reserve(inputs.size());
  for (const Tensor& input : inputs) jacobians.push_back(zeros({input.numel(), output.numel()}, kFloat64));
  for (int64_t j = 0; output.requires_grad() && j < output.numel(); ++j) {
    const Tensor unit = zeros_like(output);
    element(unit, j).fill_(1);
    const auto grads = autograd::grad({output}, inputs, {unit}, true, false, true);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (grads[i].defined()) jacobians[i].select(1, j).copy_(flat_doubles(grads[i]));
    }
  }
  return jacobians;
}

Tensor central_difference(const std::function<Tensor()>& evaluate, const Tensor& slot, double eps) {
  const double original = slot.item<double>();
  const auto at = [&](double value) {
    slot.fill_(value);
    return flat_doubles(evaluate());
  };
  try {
    const Tensor above = at(original + eps);
    Tensor slope = (above - at(original - eps)) / (2 * eps);
    slot.fill_(original);
    return slope;
  } catch (...) {
    slot.fill_(original);
    throw;
  }
}

}  // namespace

GradcheckResult gradcheck(const GradcheckFunction& f, const std::vector<Tensor>& inputs,
                          const GradcheckOptions& options) try {
  TENON_CHECK(options.eps > 0, "eps must be positive, got {}", options.eps);
  const AutoGradMode recording(true);
  const std::vector<Tensor> jacobians = analytical_jacobians(f(inputs), requiring_grad(inputs));
  auto jacobian = jacobians.begin();
  GradcheckResult worst;
  double worst_excess = -HUGE_VAL;
  for (int64_t k = 0; k < std::ssize(inputs); ++k) {
    const Tensor& input = inputs[k];
    if (!input.requires_grad()) continue;
    TENON_CHECK(!detail::may_overlap_itself(input.sizes(), input.strides()),
                "the elements of input {} share memory, so finite differences cannot perturb one at a time; "
                "pass a contiguous copy",
                k);
    const auto analytical = (jacobian++)->accessor<double, 2>();
    for (int64_t i = 0; i < input.numel(); ++i) {
      const Tensor slopes = central_difference([&] { return f(inputs); }, element(input, i), options.eps);
      TENON_CHECK(
          slopes.numel() == analytical.size(1),
          "perturbing input {} by eps changed the output's shape, so finite differences cannot be computed",
          k);
      const auto numerical = slopes.accessor<double, 1>();
      for (int64_t j = 0; j < numerical.size(0); ++j) {
        double excess =
            std::abs(analytical[i][j] - numerical[j]) - options.atol - options.rtol * std::abs(numerical[j]);
        if (std::isnan(excess)) excess = HUGE_VAL;
        if (excess <= worst_excess) continue;
        worst_excess = excess;
        worst = {excess <= 0, k, i, j, analytical[i][j], numerical[j]};
      }
    }
  }
  return worst;
} catch (...) {
  detail::rethrow_in("gradcheck");
}

GradcheckResult gradgradcheck(const GradcheckFunction& f, const std::vector<Tensor>& inputs,
                              const GradcheckOptions& options) try {
  const AutoGradMode recording(true);
  const std::vector<Tensor> varied = requiring_grad(inputs);
  const Tensor output = f(inputs);
  TENON_CHECK(output.requires_grad(), "the function's result does not require grad");
  // Its own generator keeps the check repeatable, and leaves the program's random numbers alone.
  const Tensor incoming = empty_like(output).uniform_(-1, 1, Generator(1)).requires_grad_();
  std::vector<Tensor> extended = inputs;
  extended.push_back(incoming);
  const auto all_gradients = [&](const std::vector<Tensor>& /*extended*/) {
    std::vector<Tensor> grads = autograd::grad({f(inputs)}, varied, {incoming}, true, true, true);
    for (size_t i = 0; i < grads.size(); ++i) {
      grads[i] = (grads[i].defined() ? grads[i] : zeros_like(varied[i])).flatten();
    }
    return cat(grads);
  };
  return gradcheck(all_gradients, extended, options);
} catch (...) {
  detail::rethrow_in("gradgradcheck");
}

std::string to_string(const GradcheckResult& result) {
  return detail::message(
      "{}: worst at element {} of input {} and element {} of the output: analytical {}, numerical {}",
      {result.passed ? "passed" : "failed", result.input_element, result.input, result.output_element,
       result.analytical, result.numerical});
}

std::ostream& operator<<(std::ostream& out, const GradcheckResult& result) {
  return out << to_string(result);
}

}  // namespace tenon
