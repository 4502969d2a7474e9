#pragma once

#include <functional>

#include "tenon/tensor.h"

namespace tenon::optim {

/// The loss at some distance along a direction, its gradient there, and the slope along that direction.
struct Probe {
  double distance;
  double loss;
  double slope;
  Tensor grad;
};

/// Looks for a point that meets the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6),
/// with PyTorch's constants. After the probe at `first_distance` it makes at most `more_probes`, and it stops
/// at a bracket narrower than `least_width`; then it returns the bracket's lower end.
Probe search_line(const std::function<Probe(double)>& probe, const Probe& origin, double first_distance,
                  int64_t more_probes, double least_width);

}  // namespace tenon::optim
