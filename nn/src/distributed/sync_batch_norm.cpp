// Each rank runs batch norm's kernels on its own rows, and corrects their results with a few numbers for each
// channel from the other ranks.

#include "tenon/nn/sync_batch_norm.h"

#include "autograd/src/call/autocasting.h"
#include "core/src/tensor/layout.h"
#include "nn/src/data/batch_share.h"
#include "nn/src/module/module_fusion.h"
#include "ops/norm/per_channel.h"
#include "ops/support/layer_rules.h"
#include "tenon/function.h"

namespace tenon::nn {
namespace {

using distributed::Group;

// Each is [C]. The count is a tensor too, so that the host need not wait for a GPU.
struct Moments {
  Tensor count;
  Tensor mean;
  Tensor variance;
};

Moments own_moments(const Tensor& input, int64_t count, double eps) {
  const Tensor counts = full({input.size(1)}, count, input.options().dtype(detail::widened(input.dtype())));
  if (input.numel() == 0) return {counts, zeros_like(counts), zeros_like(counts)};
  const auto [unused, mean, variance] = op::batch_norm_training(input.detach(), {}, {}, eps);
  return {counts, mean, variance};
}

// It adds up deviations from the mean, since a difference of sums of squares would lose a small spread.
Moments moments_of_all(const Moments& own, const Group& group) {
  const std::vector<Tensor> each = group.all_gather(stack({own.count, own.mean, own.variance})).unbind(1);
  const Tensor count = each[0].sum(0);
  // If all the group's rows only stand in, they still need moments that keep their output finite.
  const Tensor weights = each[0] + (count == 0);
  const Tensor shares = weights / weights.sum(0);
  const Tensor mean = (each[1] * shares).sum(0);
  return {count, mean, ((each[2] + (each[1] - mean).square()) * shares).sum(0)};
}

// A batch without any rows moves nothing.
void move_toward(const Tensor& running, const Tensor& target, const Tensor& count, double momentum) {
  running.copy_(widen(running).lerp(target, count.clamp_max(1) * momentum));
}

struct SyncBatchNormFunction : autograd::Function<SyncBatchNormFunction> {
  static Tensor forward(autograd::AutogradContext* context, const Tensor& input, const OptionalTensor& weight,
                        const OptionalTensor& bias, const Moments& own, const Moments& all, double eps,
                        const Group& group) {
    context->save_for_backward(
        {input, weight, own.count, own.mean, own.variance, all.count, all.mean, all.variance});
    context->saved_data = {{"eps", eps}, {"group", group}, {"has_bias", bias.defined()}};
    return op::batch_norm_inference(input, all.mean, all.variance, weight, bias, eps);
  }

  // The input's gradient is that of the sum of the ranks' losses. The weight and the bias get only this
  // rank's terms, like any other parameter, and DataParallel averages them.
  static autograd::variable_list backward(autograd::AutogradContext* context,
                                          const autograd::variable_list& grads) {
    TENON_CHECK(!GradMode::is_enabled(), "SyncBatchNorm has no second derivative on several ranks");
    const detail::NoAutocast no_autocast;
    const autograd::variable_list saved = context->get_saved_variables();
    const Tensor& input = saved[0];
    const Tensor& weight = saved[1];
    const Moments own = {saved[2], saved[3], saved[4]};
    const Moments all = {saved[5], saved[6], saved[7]};
    const auto eps = context->saved_data["eps"].to<double>();

    // The kernel normalises by the rank's own moments, so its sum of products is carried over to those of
    // all.
    const auto [unused, own_products, bias_grad] =
        op::batch_norm_backward(grads[0], input, own.mean, own.variance, {}, eps);
    const Tensor inverse_deviation = (all.variance + eps).rsqrt_();
    const Tensor weight_grad =
        (own_products * (own.variance + eps).sqrt_() + (own.mean - all.mean) * bias_grad) * inverse_deviation;
    const Tensor sums = stack({weight_grad, bias_grad});
    context->saved_data["group"].to<Group>().all_reduce(sums);

    Tensor input_grad;
    if (context->needs_input_grad(0)) {
      // It is scale * (grad - the mean of grad - normalised * the mean of their products). Rows that only
      // stand in had no part in the moments, and get the first term alone.
      const Tensor scale = weight.defined() ? inverse_deviation * weight : inverse_deviation;
      const Tensor terms = sums * (-scale * own.count.clamp_max(1) / all.count.clamp_min(1));
      input_grad = op::batch_norm_inference(widen(input), all.mean, all.variance, terms[0], terms[1], eps)
                       .addcmul_(widen(grads[0]), along_channels(scale, input))
                       .to(input.dtype());
    }
    return {input_grad,
            weight.defined() ? weight_grad : Tensor(),
            context->saved_data["has_bias"].to<bool>() ? bias_grad : Tensor(),
            {},
            {},
            {},
            {}};
  }
};

Tensor normalise_together(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                          const BatchNormFuncOptions& options, const Group& group) {
  const detail::NoAutocast no_autocast;
  // A single row is fine here, as long as another rank has more.
  check_batch_norm(input.size(0) == 1 ? input.narrow(0, 0, 0) : input, running_mean, running_var, options);
  const int64_t count =
      detail::rows_stand_in() ? 0 : input.size(0) * detail::checked_numel(input.sizes().slice(2));
  const Moments own = own_moments(input, count, options.eps);
  const Moments all = moments_of_all(own, group);
  // If there is one value in all, no rank has two, so all of them look and throw.
  TENON_CHECK(count > 1 || !(all.count == 1).any().item<bool>(),
              "training needs more than one value for each channel, but all {} ranks together have one",
              group.size());
  Tensor output =
      SyncBatchNormFunction::apply(input, options.weight, options.bias, own, all, options.eps, group);
  if (running_mean.defined()) {
    const NoGradGuard no_grad;
    move_toward(running_mean, all.mean, all.count, options.momentum);
    move_toward(running_var, all.variance * all.count / (all.count - 1), all.count, options.momentum);
  }
  return output;
}

}  // namespace

SyncBatchNorm::SyncBatchNorm(int64_t num_features, const SyncBatchNormOptions& options)
    : BatchNormBase(num_features, {options.eps, options.momentum, options.affine, options.track_running_stats,
                                   options.bias}),
      process_group(options.process_group) {}

Tensor SyncBatchNorm::operator()(const Tensor& input) const try {
  TENON_CHECK(input.dim() >= 2, "the input must be [N,C,...], got shape {}", input.sizes());
  if (!is_training() || input.is_meta()) return reported(normalise(input));
  const Group group = process_group ? *process_group : Group::world();
  if (group.size() == 1) return reported(normalise(input));
  return reported(with_batch_norm_of(
      *this, [&](const auto&... arguments) { return normalise_together(input, arguments..., group); }));
} catch (...) {
  detail::rethrow_in("SyncBatchNorm");
}

}  // namespace tenon::nn
