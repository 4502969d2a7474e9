#include "expert_shares.h"

#include <fmt/format.h>
#include <tenon/ops.h>

#include "program.h"

using tenon::Tensor;

ExpertShares::ExpertShares(const tenon::lm::CausalLM& model) {
  for (int64_t i = 0; i < std::ssize(model.model.layers); ++i) {
    model.model.layers[i].for_each<tenon::nn::MoE>(
        [&](const std::string& /*name*/, const tenon::nn::MoE& layer) {
          layers_.push_back(&layer);
          layer_numbers_.push_back(i);
        });
  }
  totals = tenon::zeros({std::ssize(layers_), model.config.num_experts}, tenon::kInt64);
  step_counts_ = totals.clone();
}

void ExpertShares::count_pass() {
  for (int64_t i = 0; i < std::ssize(layers_); ++i) step_counts_[i].add_(layers_[i]->counts().cpu());
}

void ExpertShares::end_step(int64_t step, Dashboard& dashboard) {
  if (layers_.empty()) return;
  world().all_reduce(step_counts_);
  const Tensor shares = step_counts_ / step_counts_.sum(1, true);
  dashboard.record("an expert's share/largest", step, shares.max().item<double>());
  dashboard.record("an expert's share/smallest", step, shares.min().item<double>());
  totals.add_(step_counts_);
  step_counts_.zero_();
}

void ExpertShares::print() const {
  if (layers_.empty()) return;
  const int64_t experts = totals.size(1);
  fmt::print("the experts' shares of the training tokens, where {:.1f}% each would be even\n",
             100.0 / static_cast<double>(experts));
  for (int64_t i = 0; i < totals.size(0); ++i) {
    const auto [shares, order] = (100 * totals[i] / totals[i].sum()).sort(0, /*descending*/ true);
    fmt::print("layer {:2}  least {:4.1f}%  median {:4.1f}%  most", layer_numbers_[i],
               shares[-1].item<double>(), shares.median().item<double>());
    for (int64_t place = 0; place < std::min<int64_t>(experts, 3); ++place)
      fmt::print("  {:4.1f}% (expert {:2})", shares[place].item<double>(), order[place].item<int64_t>());
    fmt::print("\n");
  }
}
