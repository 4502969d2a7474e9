#include "transform.h"

#include <algorithm>

#include "autograd/src/graph/graph_ops.h"
#include "autograd/src/replay/recompute.h"
#include "core/src/tensor/raw_tensor.h"
#include "tenon/autograd.h"

namespace tenon::detail {
namespace {

// Unlike the stack of interceptors, this list also holds the transforms that are being passed by.
constinit thread_local Transform* latest_transform = nullptr;

}  // namespace

constinit thread_local bool Transform::tangents_are_paused = false;

bool is_transforming() { return latest_transform != nullptr; }

Transform::Transform() : previous_(std::exchange(latest_transform, this)) {
  ++recomputation_pauses;
  if (autocast_dtype() != kFloat32) autocast_.emplace(autocast_dtype());
}

Transform::~Transform() {
  --recomputation_pauses;
  latest_transform = previous_;
}

Transform* Transform::newest(Interceptor* from) {
  for (; from != nullptr; from = from->outer()) {
    if (auto* transform = dynamic_cast<Transform*>(from)) return transform;
  }
  return nullptr;
}

bool Transform::needs_graph() {
  const Transform* transform = latest_transform;
  while (transform != nullptr && !transform->has_recorded_tangents_) transform = transform->previous_;
  return transform != nullptr;
}

void Transform::adopt_in_older(const CustomCall& call) const {
  if (Transform* older = newest(outer())) older->adopt(call);
}

std::vector<Tensor> tangents_from_backward(ArrayRef<std::optional<OutputInfo>> outputs, TensorList tangents,
                                           bool records,
                                           const std::function<std::vector<Tensor>(TensorList)>& backward) {
  const AutoGradMode recording(true);
  std::vector<Tensor> incoming(outputs.size());
  std::vector<Tensor> variables;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<OutputInfo>& output = outputs[i];
    if (!output) continue;
    incoming[i] = allocate(output->sizes, output->dtype, output->device);
    fill_elements(incoming[i], 0);
    if (incoming[i].is_floating_point()) variables.push_back(incoming[i].requires_grad_());
  }
  std::vector<Tensor> results(outputs.size());
  if (variables.empty()) return results;

  constexpr const char* kOpaque =
      "jvp needs a rule for tangents here, since the backward function is not written with differentiable "
      "operators";
  const std::vector<Tensor> gradients = backward(incoming);
  std::vector<Tensor> roots;
  std::vector<Tensor> weights;
  for (size_t i = 0; i < tangents.size(); ++i) {
    if (!tangents[i].defined() || !gradients[i].defined()) continue;
    TENON_CHECK(gradients[i].requires_grad(), "{}", kOpaque);
    roots.push_back(graph_ops.sum_to(gradients[i], tangents[i].sizes()));
    weights.push_back(tangents[i]);
  }
  if (roots.empty()) return results;
  const std::vector<Tensor> found = autograd::grad(roots, variables, weights, true, records, true);
  TENON_CHECK(std::ranges::any_of(found, &Tensor::defined), "{}", kOpaque);
  for (size_t i = 0, next = 0; i < results.size(); ++i) {
    if (incoming[i].requires_grad()) results[i] = found[next++];
  }
  return results;
}

}  // namespace tenon::detail
