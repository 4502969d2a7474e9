#pragma once

#include <tenon/lm/causal_lm.h>

#include "dashboard.h"

/// Counts how many training tokens each expert has taken. It is a module so that a checkpoint keeps the
/// counts.
struct ExpertShares : tenon::nn::Module {
  tenon::nn::Buffer totals;  ///< [layers with experts, experts]
  TENON_FIELDS(totals)

  explicit ExpertShares(const tenon::lm::CausalLM& model);

  /// Call it after each pass that recorded gradients.
  void count_pass();
  /// Records the largest and the smallest share of the step. All ranks must call it.
  void end_step(int64_t step, Dashboard& dashboard);
  void print() const;

 private:
  std::vector<const tenon::nn::MoE*> layers_;
  std::vector<int64_t> layer_numbers_;
  tenon::Tensor step_counts_;
  TENON_LEAVE_OUT(layers_)
};
