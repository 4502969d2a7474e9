// One case in one dtype, size, layout and pass, with its inputs drawn and ready to run.
#pragma once

#include <vector>

#include "case.h"

namespace tenon::bench {

/// The cases of all the tables.
const std::vector<const Case*>& all_cases();

struct Variant {
  Dtype dtype = kFloat32;
  bool large = false;
  bool strided = false;
  bool backward = false;
};

/// The variants that the case's traits allow.
std::vector<Variant> variants_of(const Case& entry);

class Trial {
 public:
  /// The same arguments always give the same inputs.
  Trial(const Case& entry, const Variant& variant, Device device = kCPU);

  /// False for a backward pass of a call that has no gradient.
  bool can_run() const { return !backward_ || output_gradient_.defined(); }
  const Inputs& inputs() const { return inputs_; }
  /// Undefined in a forward pass.
  const Tensor& output_gradient() const { return output_gradient_; }

  /// Makes the call, followed by its backward pass if the variant has one.
  void run() const;
  /// Runs once, and returns the outputs followed by the gradients.
  std::vector<Tensor> results() const;

 private:
  std::vector<Tensor> gradients(const Outputs& outputs) const;

  bool backward_;
  Inputs inputs_;
  std::vector<Tensor> differentiated_;
  Call call_;
  Tensor output_gradient_;
};

}  // namespace tenon::bench
