// The models that are mostly written with plain tensor operators: graph attention and a physics-informed
// network.

#include <numbers>

#include "task.h"

namespace {

/// Each node averages its neighbours, with weights from a softmax over the edges that lead to it.
struct GraphAttention : nn::Module {
  nn::Linear project;
  nn::Parameter source_weight;
  nn::Parameter target_weight;
  TENON_FIELDS(project, source_weight, target_weight)

  GraphAttention(int64_t in, int64_t width, int64_t heads)
      : project(in, width, {.bias = false}),
        source_weight(0.3 * tenon::randn({heads, width / heads})),
        target_weight(0.3 * tenon::randn({heads, width / heads})) {}

  /// Edge e leads from node `sources[e]` to node `targets[e]`.
  Tensor operator()(const Tensor& x, const Tensor& sources, const Tensor& targets) const {
    const Tensor features = project(x).view({x.size(0), source_weight.size(0), -1});
    const Tensor scores = tenon::leaky_relu((features * source_weight).sum(-1).index_select(0, sources) +
                                                (features * target_weight).sum(-1).index_select(0, targets),
                                            0.2);
    const Tensor index = targets.unsqueeze(1).expand_as(scores);
    const Tensor zeros = tenon::zeros({x.size(0), scores.size(1)}, scores.options());
    const Tensor largest = zeros.scatter_reduce(0, index, scores.detach(), "amax", /*include_self*/ false);
    const Tensor powers = (scores - largest.index_select(0, targets)).exp();
    const Tensor weights = powers / zeros.scatter_add(0, index, powers).index_select(0, targets);
    const Tensor messages = features.index_select(0, sources) * weights.unsqueeze(2);
    return tenon::zeros(features.sizes(), messages.options())
        .scatter_add_(0, index.unsqueeze(2).expand_as(messages), messages)
        .flatten(1);
  }
};

struct GraphNetwork : nn::Module {
  GraphAttention first;
  GraphAttention second;
  nn::Linear head;
  TENON_FIELDS(first, second, head)

  GraphNetwork(int64_t features, int64_t width, int64_t heads, int64_t classes)
      : first(features, width, heads), second(width, width, heads), head(width, classes) {}

  Tensor operator()(const Tensor& x, const Tensor& sources, const Tensor& targets) const {
    return head(tenon::elu(second(tenon::elu(first(x, sources, targets)), sources, targets)));
  }
};

/// The error in Burgers' equation, u_t + u u_x = 0.01 / pi * u_xx, at points (x, t), plus that in the
/// initial values.
Tensor burgers_loss(const nn::Sequential& field, const StateDict& batch) {
  const Tensor points = batch["points"].detach().requires_grad_();
  const auto slopes_of = [&](const Tensor& values) {
    return tenon::autograd::grad({values.sum()}, {points}, {}, std::nullopt, /*create_graph*/ true)[0];
  };
  const Tensor u = field(points).squeeze(1);
  const Tensor slopes = slopes_of(u);
  const Tensor u_x = slopes.select(1, 0);
  const Tensor u_xx = slopes_of(u_x).select(1, 0);
  const Tensor residual = slopes.select(1, 1) + u * u_x - 0.01 / std::numbers::pi * u_xx;
  return residual.square().mean() + tenon::mse_loss(field(batch["initial_points"]), batch["initial_values"]);
}

}  // namespace

Task gat(double scale) {
  constexpr int64_t kHeads = 4;
  constexpr int64_t kClasses = 40;
  constexpr int64_t kEdgesPerNode = 9;
  const int64_t nodes = scaled(10'000, scale);
  const int64_t features = scaled(128, scale);
  const int64_t width = scaled(64, scale, kHeads);
  // Each node also has an edge to itself, so that no softmax is empty.
  const auto edge_ends = [&] {
    return tenon::cat({tenon::randint(nodes, {kEdgesPerNode * nodes}), tenon::arange(nodes)});
  };
  GraphNetwork model(features, width, kHeads, kClasses);
  Task task{std::move(model),
            {{"features", features}, {"width", width}, {"heads", kHeads}, {"classes", kClasses}},
            {{"features", tenon::randn({nodes, features})},
             {"sources", edge_ends()},
             {"targets", edge_ends()},
             {"labels", tenon::randint(kClasses, {nodes})}},
            [](const GraphNetwork& network, const StateDict& graph) {
              return tenon::cross_entropy(network(graph["features"], graph["sources"], graph["targets"]),
                                          graph["labels"]);
            }};
  task.learning_rate = 5e-3;
  return task;
}

Task pinn(double scale) {
  constexpr int64_t kLayers = 4;
  const int64_t width = scaled(64, scale);
  nn::Sequential field;
  for (int64_t layer = 0; layer < kLayers; ++layer) {
    field.push_back(nn::Linear(layer == 0 ? 2 : width, width));
    field.push_back(nn::Tanh());
  }
  field.push_back(nn::Linear(width, 1));
  const Tensor x = 2 * tenon::rand({scaled(256, scale), 1}) - 1;
  return {std::move(field),
          {{"width", width}, {"layers", kLayers}},
          {{"points", 2 * tenon::rand({scaled(8192, scale), 2}) - 1},
           {"initial_points", tenon::cat({x, tenon::zeros_like(x) - 1}, 1)},
           {"initial_values", -(std::numbers::pi * x).sin()}},
          burgers_loss};
}
