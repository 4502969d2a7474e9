#include "batched_loop.h"

#include "comparison.h"
#include "ops/transforms/calls.h"
#include "tenon/func.h"
#include "tenon/ops.h"

namespace tenon::detail {
namespace {

using Tensors = std::vector<Tensor>;

constexpr int64_t kExamples = 2;

// The second example holds the same values in another order, which keeps them in most operators' domains.
Tensor reordered(const Tensor& tensor) { return tensor.flatten().flip(0).view(tensor.sizes()); }

bool accepts(const std::function<Tensors(const Tensors&)>& f, const Tensors& tensors) try {
  f(tensors);
  return true;
} catch (const Error&) {
  return false;
}

// The gradients of a fixed sum of the outputs, for the tensors that require grad.
Tensors gradients_of(const Tensors& outputs, Tensors inputs) {
  std::erase_if(inputs, [](const Tensor& input) { return !input.requires_grad(); });
  Tensors weights;
  for (const Tensor& output : outputs)
    weights.push_back((arange(output.numel(), kFloat64) + 1).sin().to(output).view(output.sizes()));
  Tensors gradients = pull_back(outputs, inputs, weights, true, false);
  for (size_t i = 0; i < inputs.size(); ++i)
    gradients[i] = gradients[i].defined() ? gradients[i] : zeros_like(inputs[i]);
  return gradients;
}

}  // namespace

std::string difference_from_loop(const std::function<Tensors(const Tensors&)>& f, const Tensors& tensors,
                                 const std::vector<bool>& varies, double tolerance) {
  Tensors second = tensors;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (varies[i]) second[i] = reordered(tensors[i]);
  }
  // Some integers must stay in their order, as two permutations that are inverses must.
  if (!accepts(f, second)) {
    for (size_t i = 0; i < tensors.size(); ++i)
      second[i] = tensors[i].is_floating_point() ? second[i] : tensors[i];
  }
  Tensors batches;
  Tensors leaves = tensors;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!varies[i]) continue;
    leaves[i] = stack({tensors[i], second[i]}).detach().requires_grad_(tensors[i].requires_grad());
    batches.push_back(leaves[i]);
  }
  size_t output_count = 0;
  const auto outputs_and_gradients = [&](const Tensors& example) {
    Tensors inputs = tensors;
    for (size_t i = 0, next = 0; i < inputs.size(); ++i) {
      if (varies[i]) inputs[i] = example[next++];
    }
    Tensors results = f(inputs);
    output_count = results.size();
    for (const Tensor& gradient : gradients_of(results, inputs)) results.push_back(gradient);
    return results;
  };

  std::vector<Tensors> by_example;
  for (int64_t i = 0; i < kExamples; ++i) {
    Tensors example;
    for (const Tensor& batch : batches) example.push_back(batch[i].clone());
    by_example.push_back(outputs_and_gradients(example));
  }
  Tensors expected;
  for (size_t i = 0; i < by_example[0].size(); ++i)
    expected.push_back(stack({by_example[0][i], by_example[1][i]}));
  Tensors actual = func::vmap(outputs_and_gradients, {.randomness = func::Randomness::Same})(batches);
  const size_t inside_count = actual.size();
  for (Tensors* results : {&actual, &expected}) {
    for (const Tensor& gradient : gradients_of(TensorList(results->data(), output_count).vec(), leaves))
      results->push_back(gradient);
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    const std::string fault = difference(actual[i], expected[i], tolerance);
    if (fault.empty()) continue;
    if (i < output_count) return message("output {}: {}", {i, fault});
    return message("a gradient taken {} vmap: {}", {i < inside_count ? "inside" : "outside", fault});
  }
  return "";
}

}  // namespace tenon::detail
