#include "tenon/nn/per_sample_grads.h"

#include "autograd/src/call/transform.h"
#include "ops/support/rules.h"
#include "ops/transforms/calls.h"
#include "tenon/func.h"
#include "tenon/grad_mode.h"

namespace tenon {

StateDict func::per_sample_grads(const nn::Module& model,
                                 const std::function<Tensor(const Tensor&, const Tensor&)>& loss_of_one,
                                 const Tensor& inputs, const Tensor& targets,
                                 const PerSampleOptions& options) try {
  std::vector<std::string> names;
  std::vector<Tensor> parameters;
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (!parameter.requires_grad()) continue;
    names.push_back(name);
    parameters.push_back(parameter);
  }
  TENON_CHECK(!parameters.empty(), "no parameter of the model requires grad");
  const bool may_record = GradMode::is_enabled();
  const AutoGradMode recording(true);
  const auto gradients_of_one = [&](const Tensor& input, const Tensor& target) {
    const Tensor loss = loss_of_one(input, target);
    TENON_CHECK(loss.defined() && loss.numel() == 1, "the loss of one sample must have one element");
    const bool is_asked_for =
        options.create_graph || detail::InsideGrad::is_active() || detail::Transform::needs_graph();
    const bool records = may_record && (is_asked_for || detail::has_other_leaves(loss, parameters));
    const std::vector<Tensor> found = detail::pull_back(loss, parameters, Tensor(), true, records);
    StateDict gradients;
    for (size_t i = 0; i < found.size(); ++i)
      gradients[names[i]] = found[i].defined() ? found[i] : zeros_like(parameters[i]);
    return gradients;
  };
  return vmap(gradients_of_one, {.randomness = Randomness::Different})(inputs, targets);
} catch (...) {
  detail::rethrow_in("per_sample_grads");
}

}  // namespace tenon
