#include "tenon/gradcheck.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <ostream>

#include "ops/support/rules.h"
#include "ops/transforms/calls.h"
#include "ops/transforms/forward_mode.h"
#include "tenon/autograd.h"
#include "tenon/func.h"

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

// One way to get derivatives. From weights [count, output elements] it gives [count, input elements], or the
// other way round if it runs forward.
struct Method {
  const char* name;
  bool is_forward;
  bool is_batched;
};

constexpr Method kReverse = {"reverse mode", false, false};

// The derivatives of a function with respect to one of its inputs, which it may also reach by another name.
class Derivatives {
 public:
  Derivatives(std::function<Tensor()> f, Tensor output, Tensor input, double eps)
      : f_(std::move(f)), output_(std::move(output)), input_(std::move(input)), eps_(eps) {}

  int64_t inputs() const { return input_.numel(); }
  int64_t outputs() const { return output_.numel(); }

  Tensor by(const Method& method, const Tensor& weights) const {
    const Tensor& like = method.is_forward ? input_ : output_;
    const Tensor shaped = weights.to(like).reshape(joined(weights.size(0), like.sizes()));
    const auto of_one = [&](const Tensor& one) {
      return flat_doubles(method.is_forward ? push(one) : pull(one));
    };
    if (method.is_batched) return func::vmap(of_one, {.randomness = func::Randomness::Same})(shaped);
    std::vector<Tensor> rows = shaped.unbind(0);
    for (Tensor& row : rows) row = of_one(row.clone());
    return stack(rows);
  }

  // The central difference along `direction`, for all of the input or a view of it.
  Tensor difference(const Tensor& part, const Tensor& direction) const {
    const Tensor original = part.clone();
    const auto at = [&](double step) {
      part.copy_(original + direction * step);
      Tensor values = flat_doubles(f_());
      TENON_CHECK(
          values.numel() == outputs(),
          "perturbing an input by eps changed the output's shape, so finite differences cannot be computed");
      return values;
    };
    try {
      const Tensor above = at(eps_);
      Tensor slope = (above - at(-eps_)) / (2 * eps_);
      part.copy_(original);
      return slope;
    } catch (...) {
      part.copy_(original);
      throw;
    }
  }

  Tensor difference(int64_t index) const { return difference(element(input_, index), input_.new_ones({})); }
  Tensor difference(const Tensor& direction) const {
    return difference(input_.detach(), direction.to(input_).reshape(input_.sizes()));
  }

  // Finite differences write to the input, which the graph may have saved.
  void record_again() { output_ = f_(); }

 private:
  // An output without a graph has a Jacobian of zeros.
  Tensor pull(const Tensor& weights) const {
    const Tensor gradient = detail::pull_back(output_, input_, weights, true, false)[0];
    return gradient.defined() ? gradient : zeros_like(input_);
  }

  Tensor push(const Tensor& tangent) const {
    detail::ForwardMode forward;
    forward.set_tangent(input_, tangent);
    const Tensor result = forward.tangent_of(f_());
    return result.defined() ? result : zeros_like(output_);
  }

  std::function<Tensor()> f_;
  Tensor output_;
  Tensor input_;
  double eps_;
};

// Keeps the entry whose error is largest relative to its tolerance.
class WorstEntry {
 public:
  explicit WorstEntry(const GradcheckOptions& options) : options_(options) {}

  /// How far each error exceeds its tolerance. A NaN exceeds any.
  Tensor excess(const Tensor& analytical, const Tensor& numerical) const {
    return ((analytical - numerical).abs() - options_.atol - options_.rtol * numerical.abs())
        .nan_to_num(HUGE_VAL, HUGE_VAL);
  }

  /// Takes a block of a Jacobian, as [input elements, output elements], and where that starts.
  void consider(GradcheckResult start, const Tensor& analytical, const Tensor& numerical) {
    const Tensor all = excess(analytical, numerical).flatten();
    const auto index = all.argmax().item<int64_t>();
    const auto most = all[index].item<double>();
    if (most <= most_) return;
    most_ = most;
    start.passed = most <= 0;
    start.input_element += index / numerical.size(1);
    start.output_element += index % numerical.size(1);
    start.analytical = element(analytical, index).item<double>();
    start.numerical = element(numerical, index).item<double>();
    result_ = start;
  }

  const GradcheckOptions& options() const { return options_; }
  const GradcheckResult& result() const { return result_; }

 private:
  const GradcheckOptions& options_;
  GradcheckResult result_ = {.input = options_.fast_mode ? -1 : 0};
  double most_ = -HUGE_VAL;
};

void check_all_entries(Derivatives& derivatives, int64_t input, ArrayRef<Method> methods, WorstEntry& worst) {
  std::vector<Tensor> jacobians;
  for (const Method& method : methods) {
    const Tensor rows = derivatives.by(
        method, eye(method.is_forward ? derivatives.inputs() : derivatives.outputs(), kFloat64));
    jacobians.push_back(method.is_forward ? rows : rows.t());
  }
  const Tensor numerical = empty({derivatives.inputs(), derivatives.outputs()}, kFloat64);
  for (int64_t i = 0; i < derivatives.inputs(); ++i) numerical[i] = derivatives.difference(i);
  for (size_t m = 0; m < methods.size(); ++m)
    worst.consider({.input = input, .method = methods[m].name}, jacobians[m], numerical);
}

Tensor unit_vector(int64_t size, int64_t index) {
  Tensor unit = zeros({size}, kFloat64);
  unit[index] = 1;
  return unit;
}

// Compares v'Ju with finite differences. If that is wrong, then so is one of the two halves of its sum, so
// halving u and then v leads to a wrong entry in a few steps. Returns whether the projection was right.
bool check_projection(Derivatives& derivatives, const Method& method, const Tensor& u, const Tensor& v,
                      GradcheckResult entry, WorstEntry& worst) {
  using Range = std::pair<int64_t, int64_t>;
  const auto within = [](const Tensor& all, Range range) {
    return constant_pad_nd(all.slice(0, range.first, range.second),
                           {range.first, all.numel() - range.second});
  };
  const auto projections = [&](const Tensor& along, const Tensor& weights) {
    derivatives.record_again();
    const Tensor image = derivatives.by(method, (method.is_forward ? along : weights).unsqueeze(0))[0];
    return std::pair(image.dot(method.is_forward ? weights : along),
                     derivatives.difference(along).dot(weights));
  };
  Range inputs = {0, u.numel()};
  Range outputs = {0, v.numel()};
  const auto error = [&] {
    const auto [analytical, numerical] = projections(within(u, inputs), within(v, outputs));
    return (analytical - numerical).abs().nan_to_num(HUGE_VAL, HUGE_VAL).item<double>();
  };
  // A relative tolerance for the whole sum would hide one wrong entry among many. A false alarm costs only
  // the search, since the entry that it finds decides.
  if (error() <= worst.options().atol) return true;
  for (Range* range : {&inputs, &outputs}) {
    while (range->second - range->first > 1) {
      const auto [first, end] = *range;
      const int64_t middle = first + (end - first) / 2;
      *range = {first, middle};
      const double of_first_half = error();
      *range = {middle, end};
      if (of_first_half >= error()) *range = {first, middle};
    }
  }
  entry.input_element = inputs.first;
  entry.output_element = outputs.first;
  const auto [analytical, numerical] =
      projections(unit_vector(u.numel(), inputs.first), unit_vector(v.numel(), outputs.first));
  worst.consider(entry, analytical.view({1, 1}), numerical.view({1, 1}));
  return false;
}

void check_projections(Derivatives& derivatives, int64_t input, const Method& method, WorstEntry& worst) {
  // Its own generator keeps the check repeatable, and leaves the program's random numbers alone.
  const Generator generator(1);
  const auto random_weights = [&](int64_t size) {
    const Tensor values = empty({size}, kFloat64).uniform_(-1, 1, generator);
    return values + values.sign();
  };
  const Tensor u = random_weights(derivatives.inputs());
  const Tensor v = random_weights(derivatives.outputs());
  const GradcheckResult entry = {.input = input, .method = method.name};
  if (check_projection(derivatives, method, u, v, entry, worst) || !worst.result()) return;

  // Large entries have led the search astray with errors that their tolerance allows. So it runs again with
  // weights that fall as the tolerances rise, first those of the outputs and then those of the inputs.
  const auto by_tolerance = [&](const Tensor& weights, const Tensor& slopes) {
    const Tensor tolerances = worst.options().atol + worst.options().rtol * slopes.abs() + DBL_MIN;
    return weights * tolerances.min() / tolerances;
  };
  check_projection(derivatives, method, u, by_tolerance(v, derivatives.difference(u)), entry, worst);
  derivatives.record_again();
  check_projection(derivatives, method, by_tolerance(u, derivatives.by(kReverse, v.unsqueeze(0))[0]), v,
                   entry, worst);
}

}  // namespace

GradcheckResult gradcheck(const GradcheckFunction& f, const std::vector<Tensor>& inputs,
                          const GradcheckOptions& options) try {
  TENON_CHECK(options.eps > 0, "eps must be positive, got {}", options.eps);
  const AutoGradMode recording(true);
  requiring_grad(inputs);
  std::vector<Method> methods = {kReverse};
  if (options.check_batched_grad) methods.push_back({"batched reverse mode", false, true});
  if (options.check_forward_ad) methods.push_back({"forward mode", true, false});
  if (options.check_forward_ad && options.check_batched_grad)
    methods.push_back({"batched forward mode", true, true});

  WorstEntry worst(options);
  for (int64_t k = 0; k < std::ssize(inputs); ++k) {
    const Tensor& input = inputs[k];
    if (!input.requires_grad()) continue;
    TENON_CHECK(!detail::may_overlap_itself(input.sizes(), input.strides()),
                "the elements of input {} share memory, so finite differences cannot perturb one at a time; "
                "pass a contiguous copy",
                k);
    Derivatives derivatives([&] { return f(inputs); }, f(inputs), input, options.eps);
    if (derivatives.inputs() == 0 || derivatives.outputs() == 0) continue;
    if (!options.fast_mode) check_all_entries(derivatives, k, methods, worst);
    for (const Method& method : options.fast_mode ? ArrayRef<Method>(methods) : ArrayRef<Method>())
      check_projections(derivatives, k, method, worst);
  }
  return worst.result();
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
  if (result.input < 0) return "passed: every projection matches the finite differences";
  const std::string method = result.method == std::string_view(GradcheckResult().method)
                                 ? ""
                                 : detail::message(", in {}", {result.method});
  return detail::message(
      "{}: worst at element {} of input {} and element {} of the output: analytical {}, numerical {}{}",
      {result.passed ? "passed" : "failed", result.input_element, result.input, result.output_element,
       result.analytical, result.numerical, method});
}

std::ostream& operator<<(std::ostream& out, const GradcheckResult& result) {
  return out << to_string(result);
}

}  // namespace tenon
