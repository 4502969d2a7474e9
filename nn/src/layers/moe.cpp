#include "tenon/nn/moe.h"

#include <cmath>

#include "autograd/src/call/autocasting.h"
#include "layer_support.h"
#include "nn/src/data/batch_share.h"
#include "tenon/saved_tensors.h"

namespace tenon::nn {
namespace {

// The ids are known to be in range, or -1.
Tensor count_choices(const Tensor& experts, int64_t num_experts) {
  if (experts.dtype() == kBool) return experts.sum(0);
  const Tensor bins = experts.flatten().to(kInt64) + 1;
  return bins.new_zeros({num_experts + 1}).scatter_add(0, bins, ones_like(bins)).narrow(0, 1, num_experts);
}

}  // namespace

MoEBase::MoEBase(int64_t num_experts, const MoEOptions& options)
    : num_experts_(num_experts), options_(options) {
  TENON_CHECK(num_experts >= 1, "MoE: needs at least one expert, got {}", num_experts);
  const double factor = options.capacity_factor.value_or(1);
  TENON_CHECK(factor > 0 && factor <= 1e6, "MoE: capacity_factor must be above 0 and at most 1e6, got {}",
              factor);
  TENON_CHECK(options.capacity_factor || !options.pad_to_capacity,
              "MoE: pad_to_capacity needs a capacity_factor");
}

moe::Routing MoEBase::routing_of(const RouterChoices& choices) const {
  const Tensor& experts = choices.experts;
  const bool is_map = experts.dtype() == kBool;
  moe::RoutingOptions limits{.pad = options_.pad_to_capacity};
  if (options_.capacity_factor) {
    const auto slots = static_cast<double>(is_map ? experts.size(0) * options_.top_k : experts.numel());
    limits.capacity = static_cast<int64_t>(
        std::ceil(slots / static_cast<double>(num_experts_) * *options_.capacity_factor));
    if (options_.drop_policy == DropPolicy::HighestProbs) limits.priorities = choices.probs;
  }
  if (!is_map) return moe::Routing::from_indices(experts, num_experts_, limits);
  TENON_CHECK(experts.size(-1) == num_experts_,
              "the router gave a token-to-expert map of shape {} for {} experts; the map's last dimension "
              "must be the number of experts",
              experts.sizes(), num_experts_);
  return moe::Routing::from_map(experts, limits);
}

MoEResult MoEBase::forward(const Tensor& input) const { return run(input, /*only_output*/ false); }

MoEResult MoEBase::run(const Tensor& input, bool only_output) const try {
  TENON_CHECK(
      input.dim() > 0,
      "the input must have shape [..., H], where H is the width of a token, got a 0-dimensional tensor");
  // A module's const is shallow, and a user's parts need not be const.
  auto& parts = const_cast<MoEBase&>(*this);
  const Tensor tokens = input.dim() == 1 ? input.unsqueeze(0) : input.flatten(0, -2);
  const RouterChoices choices = parts.route(tokens, /*with_losses*/ !only_output);
  TENON_CHECK(
      choices.experts.defined() && choices.probs.defined(),
      "the router must return both experts and probs, but at least one of them is an undefined tensor");
  const moe::Routing routing = routing_of(choices);
  const Tensor rows = parts.apply_experts(moe::permute(for_experts(tokens), routing), routing);
  const Tensor output = add_shared(tokens, moe::unpermute(rows, routing, choices.probs));

  DimVector sizes = input.sizes();
  sizes.back() = output.size(1);
  if (only_output) return {reported(output.view(sizes)), {}, {}, {}, {}};
  const auto or_zero = [&](const Tensor& loss) {
    return loss.defined() ? loss : choices.probs.new_zeros({});
  };
  return {
      .output = reported(output.view(sizes)),
      .aux_loss = or_zero(choices.aux_loss),
      .z_loss = or_zero(choices.z_loss),
      .counts = options_.capacity_factor ? count_choices(choices.experts, num_experts_) : routing.counts(),
      .kept = routing.counts()};
} catch (...) {
  tenon::detail::rethrow_in("MoE");
}

Tensor MoEBase::operator()(const Tensor& input) const {
  // With a balance group, the loss is a collective call, which other ranks may be waiting for.
  MoEResult result =
      run(input, /*only_output*/ !GradMode::is_enabled() && options_.balance_group.size() == 1);
  Tensor output = std::exchange(result.output, {});
  // So threads that run the layer without gradients share nothing, and a replay does not count twice.
  if (!GradMode::is_enabled() || autograd::is_recomputing()) return output;
  if (is_training() && !tenon::detail::rows_stand_in()) {
    const bool continues = training_counts_.defined() && !training_counts_.is_meta();
    // In place, so that a captured step goes on counting. The counts follow the layer to another device.
    training_counts_ =
        continues ? training_counts_.to(result.counts.device()).add_(result.counts) : result.counts.clone();
  }
  last_call_ = std::move(result);
  return output;
}

Tensor MoEBase::take_training_counts() {
  if (!training_counts_.defined()) return {};
  Tensor counts = training_counts_.clone();
  training_counts_.zero_();
  return counts;
}

const MoEResult& MoEBase::last_call(const char* asker) const {
  TENON_CHECK(last_call_,
              "MoE::{}: the layer has not yet been called with gradients enabled. C++ does not fix the order "
              "of operands, so in `f(layer(x)) + layer.{}()` the right side may be evaluated first; call the "
              "layer in a statement of its own",
              asker, asker);
  return *last_call_;
}

MoE::MoE(int64_t width, int64_t expert_width, int64_t num_experts, const MoEOptions& options)
    : MoEWith(width, expert_width, num_experts, options) {
  TENON_CHECK(options.shared_experts >= 0 && options.shared_experts <= INT32_MAX,
              "MoE: shared_experts must be from 0 to 2^31 - 1, got {}", options.shared_experts);
  TENON_CHECK(options.shared_experts > 0 || !options.gate_shared,
              "MoE: gate_shared needs shared experts; set shared_experts to 1 or more");
  if (options.shared_experts > 0) shared_experts.emplace(width, options.shared_experts * expert_width);
  if (options.gate_shared) shared_expert_gate.emplace(width, 1, LinearOptions{.bias = false});
}

// Autocast would round them only after each has been copied for all of its experts.
Tensor MoE::for_experts(const Tensor& tokens) const {
  return tenon::detail::AutocastAs(AutocastClass::Lower)(tokens);
}

Tensor MoE::add_shared(const Tensor& tokens, const Tensor& routed) const {
  if (!shared_experts) return routed;
  const Tensor shared = (*shared_experts)(tokens);
  return shared_expert_gate ? routed.addcmul(shared, (*shared_expert_gate)(tokens).sigmoid())
                            : routed + shared;
}

void MoE::update_bias(double rate) {
  Tensor counts = take_training_counts();
  if (!counts.defined()) counts = zeros({num_experts()}, gate.weight.options().dtype(kInt64));
  counts = counts.to(gate.weight.device());
  bias_group_.all_reduce(counts);
  gate.update_bias(counts, rate);
}

}  // namespace tenon::nn
