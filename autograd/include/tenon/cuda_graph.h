#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "tenon/tensor.h"

namespace tenon::cuda {

/// A step, such as one of training, that a GPU replays with one launch. The first call runs the step, the
/// second captures it, and later ones replay it without running any of its host code. See docs/cuda.md.
class Graph {
 public:
  /// From the tensors that change between calls to those that the caller wants to read.
  using Step = std::function<std::vector<Tensor>(TensorList inputs)>;

  /// On a device that has no graphs, such as the CPU, every call runs the step.
  Graph(Device device, Step step);
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph&& other) noexcept;
  ~Graph();

  /// The step gets copies of the inputs on the device. The results are copies too, without history.
  /// Inputs of other shapes or dtypes than were captured run the step itself.
  std::vector<Tensor> operator()(TensorList inputs = {});

  /// Whether the step has been captured.
  bool is_captured() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon::cuda
