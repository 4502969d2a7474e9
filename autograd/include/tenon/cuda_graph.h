#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "tenon/tensor.h"

namespace tenon::cuda {

/// Runs a function, such as a training step, as a CUDA graph that the GPU replays with one launch. The first
/// call runs the step normally, the second captures it, and later calls replay it without running any of its
/// host code. See docs/cuda.md.
class Graph {
 public:
  /// A step takes the tensors that change between calls, and returns the tensors that
  /// the caller wants to read.
  using Step = std::function<std::vector<Tensor>(TensorList inputs)>;

  /// On a device that does not support graphs, such as the CPU, every call runs the step normally.
  Graph(Device device, Step step);
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph&& other) noexcept;
  ~Graph();

  /// Runs or replays the step. The step receives copies of `inputs` on the graph's device, and the caller
  /// receives copies of the results, without autograd history. If the inputs' shapes or dtypes differ from
  /// the captured ones, the step runs normally.
  std::vector<Tensor> operator()(TensorList inputs = {});

  /// Whether the step has been captured.
  bool is_captured() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon::cuda
