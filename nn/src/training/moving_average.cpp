#include "tenon/nn/moving_average.h"

#include <algorithm>

#include "ops/optimizer/ops.h"
#include "tenon/grad_mode.h"

namespace tenon::nn {
namespace {

// Tensors that one operator call can update: of one device and dtype.
struct Batch {
  std::vector<Tensor> averages;
  std::vector<Tensor> sources;
};

void check_alike(const StateDict& average, const StateDict& model) {
  for (const auto& [name, tensor] : model) {
    TENON_CHECK(average.contains(name),
                "the model and its average must have the same tensors, but only the model has '{}'", name);
    TENON_CHECK(average[name].sizes() == tensor.sizes(),
                "'{}' has shape {} in the average, but {} in the model", name, average[name].sizes(),
                tensor.sizes());
  }
  for (const auto& entry : average)
    TENON_CHECK(model.contains(entry.first),
                "the model and its average must have the same tensors, but only the average has '{}'",
                entry.first);
}

void add_to_batch(std::vector<Batch>& batches, const Tensor& average, const Tensor& source) {
  auto batch = std::ranges::find_if(batches, [&](const Batch& b) {
    return b.averages[0].dtype() == average.dtype() && b.averages[0].device() == average.device();
  });
  if (batch == batches.end()) batch = batches.emplace(batch);
  batch->averages.push_back(average);
  batch->sources.push_back(source.to(average));
}

}  // namespace

void update_moving_average(Module& average, const Module& model, double decay,
                           const MovingAverageOptions& options) try {
  TENON_CHECK(decay >= 0 && decay <= 1, "the decay must be from 0 to 1, got {}", decay);
  const StateDict averages[] = {average.named_parameters(), average.named_buffers()};
  const StateDict sources[] = {model.named_parameters(), model.named_buffers()};
  for (const int kind : {0, 1}) check_alike(averages[kind], sources[kind]);

  // Nothing is written until every tensor has been checked.
  const NoGradGuard no_grad;
  std::vector<Batch> batches;
  std::vector<std::pair<Tensor, Tensor>> copies;
  for (const int kind : {0, 1}) {
    const bool is_averaged = decay > 0 && (kind == 0 || options.use_buffers);
    for (const auto& [name, tensor] : averages[kind]) {
      const Tensor& source = sources[kind][name];
      if (tensor.is_same(source)) continue;
      if (is_averaged && tensor.is_floating_point()) {
        TENON_CHECK(
            tensor.element_size() > 2,
            "'{}' is {} in the average, which would round small updates away; keep the average in float32, "
            "whatever the dtype of the model",
            name, tensor.dtype());
        add_to_batch(batches, tensor, source);
      } else {
        copies.emplace_back(tensor, source);
      }
    }
  }
  for (const auto& [tensor, source] : copies) tensor.copy_(source);
  for (const Batch& batch : batches) op::average_step(batch.averages, batch.sources, 1 - decay);
} catch (...) {
  detail::rethrow_in("update_moving_average");
}

}  // namespace tenon::nn
