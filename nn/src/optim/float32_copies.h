// A 16-bit parameter is updated through a float32 copy, in which updates smaller than its last bit add up.
#pragma once

#include <vector>

#include "tenon/tensor.h"

namespace tenon::detail {

inline bool needs_float32_copy(const Tensor& param) {
  return param.is_floating_point() && param.element_size() == 2;
}

/// Gives the copy each element of the parameter that it does not round to. Something other than the optimizer
/// has written those, such as a load or a clamp.
void follow_parameter(const Tensor& copy, const Tensor& param);

/// Rounds each copy into its parameter when it is destroyed.
class Float32Copies {
 public:
  Float32Copies(std::vector<Tensor> params, std::vector<Tensor> copies);
  Float32Copies(const Float32Copies&) = delete;
  Float32Copies& operator=(const Float32Copies&) = delete;
  ~Float32Copies();

 private:
  std::vector<Tensor> params_;
  std::vector<Tensor> copies_;
};

}  // namespace tenon::detail
