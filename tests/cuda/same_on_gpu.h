// Runs a function on the CPU and on the GPU, and compares the results and gradients.
#pragma once

#include <functional>
#include <utility>

#include "checks.h"
#include "ops/cuda_backend/runtime.h"

namespace tenon::test {

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensor(const Tensors&)>;

// Sets a variable or a switch for a scope.
template <class T>
class Setting {
 public:
  Setting(T& variable, T value) : Setting([&](T given) { variable = given; }, variable, value) {}
  Setting(T (*get)(), void (*set)(T), T value) : Setting(set, get(), value) {}
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { set_(before_); }

 private:
  Setting(std::function<void(T)> set, T before, T value) : set_(std::move(set)), before_(before) {
    set_(value);
  }

  std::function<void(T)> set_;
  T before_;
};

template <class Body>
int64_t launches_of(const Body& body) {
  const int64_t before = cuda::counters.launches;
  body();
  return cuda::counters.launches - before;
}

// With the same strides and offset, and so the same alignment.
inline Tensor on_gpu(const Tensor& tensor) {
  const int64_t capacity = tensor.impl().storage->size_bytes() / tensor.element_size();
  return tensor.detach()
      .as_strided({capacity}, {1}, 0)
      .cuda()
      .as_strided(tensor.sizes(), tensor.strides(), tensor.storage_offset())
      .requires_grad_(tensor.requires_grad());
}

// The result, then the gradients of the inputs that require one.
inline Tensors results_of(const Function& f, const Tensors& inputs) {
  Tensors results = {f(inputs)};
  if (!results[0].requires_grad()) return results;
  results[0].backward((arange(results[0].numel()) % 7 - 2).view_as(results[0]).to(results[0]));
  for (const Tensor& input : inputs) {
    if (input.requires_grad()) results.push_back(std::exchange(input.mutable_grad(), {}));
  }
  return results;
}

inline void check_same_on_gpu(const Function& f, const Tensors& inputs, double tolerance = 0) {
  Tensors there;
  for (const Tensor& input : inputs) there.push_back(on_gpu(input));
  const Tensors expected = results_of(f, inputs);
  const Tensors actual = results_of(f, there);
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    INFO("result ", i, " for a first input of shape ", to_string(inputs[0].sizes()), " and strides ",
         to_string(inputs[0].strides()));
    CHECK(actual[i].is_cuda());
    CHECK(actual[i].dtype() == expected[i].dtype());
    CHECK_CLOSE(actual[i], expected[i], tolerance);
  }
}

}  // namespace tenon::test
