#include "tenon/nn/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <ostream>

#include "module_tree.h"
#include "tenon/grad_mode.h"
#include "tenon/nn/functional_call.h"

namespace tenon {
namespace nn {
namespace {

using Shapes = std::vector<std::vector<int64_t>>;

// Set while this thread makes a summary.
constinit thread_local std::map<const Module*, Shapes>* reported_shapes = nullptr;

StateDict meta_stand_ins(const Module& model) {
  StateDict stand_ins;
  std::map<const void*, Tensor> by_original;  // tied names need the same stand-in
  for (const detail::Field& field : all_tensors(model)) {
    const Tensor& original = tensor_of(field);
    Tensor& stand_in = by_original[&original.impl()];
    if (!stand_in.defined()) stand_in = original.detach().to(kMeta).requires_grad_(original.requires_grad());
    stand_ins[field.name] = stand_in;
  }
  return stand_ins;
}

// For a scope, a model has kMeta tensors, is in evaluation mode, and has its reports collected.
class DryRun {
 public:
  explicit DryRun(Module& model)
      : model_(model),
        was_training_(model.is_training()),
        stand_ins_(meta_stand_ins(model)),
        substitution_(model, stand_ins_) {
    model.for_each<Module>(
        [&](const std::string& name, Module& module) { modes_[name] = module.is_training(); });
    outer_shapes_ = std::exchange(reported_shapes, &shapes_);
    model.eval();
  }
  DryRun(const DryRun&) = delete;
  DryRun& operator=(const DryRun&) = delete;

  ~DryRun() {
    // A cache that the forward pass made holds no values.
    for (const detail::Field& field : all_tensors(model_)) {
      if (!stand_ins_.contains(field.name)) tensor_of(field).reset();
    }
    // Parents come before their sub-modules, whose modes they also set.
    model_.train(was_training_);
    model_.for_each<Module>([&](const std::string& name, Module& module) {
      if (modes_.contains(name)) module.train(modes_.at(name));
    });
    reported_shapes = outer_shapes_;
  }

  const Shapes& shapes_of(const Module& module) { return shapes_[&module]; }

 private:
  Module& model_;
  bool was_training_;
  StateDict stand_ins_;
  SubstituteParameters substitution_;
  std::map<std::string, bool> modes_;  // of the sub-modules
  std::map<const Module*, Shapes> shapes_;
  std::map<const Module*, Shapes>* outer_shapes_;
};

int64_t count_parameters(const Module& module, bool only_trainable) {
  int64_t count = 0;
  for (const Tensor& parameter : module.parameters()) {
    if (!only_trainable || parameter.requires_grad()) count += parameter.numel();
  }
  return count;
}

void add_layers(Summary& summary, DryRun& run, const Module& module, const std::string& name, int64_t depth) {
  summary.layers.push_back(
      {name, class_name(module), depth, run.shapes_of(module), count_parameters(module, false)});
  for (const detail::Field& field : fields_of(module)) {
    if (!field.module) continue;
    add_layers(summary, run, *field.module, depth == 0 ? field.name : name + "." + field.name, depth + 1);
  }
}

std::array<std::string, 3> cells_of(const LayerSummary& layer) {
  std::string shapes;
  for (const auto& shape : layer.output_shapes)
    shapes += (shapes.empty() ? "" : " ") + tenon::to_string(shape);
  const std::string indent(2 * layer.depth, ' ');
  return {layer.depth == 0 ? layer.type : indent + layer.name + " (" + layer.type + ")",
          shapes.empty() ? "-" : shapes, std::to_string(layer.parameters)};
}

}  // namespace

bool is_summarising() { return reported_shapes != nullptr; }

bool note_in_summary(const Module& module, const Tensor& output) {
  if (is_summarising() && output.defined()) [[unlikely]] {
    Shapes& shapes = (*reported_shapes)[&module];
    std::vector<int64_t> shape = output.sizes().vec();
    if (std::ranges::find(shapes, shape) == shapes.end()) shapes.push_back(std::move(shape));
  }
  return is_summarising();
}

std::string to_string(const Summary& summary) {
  std::vector<std::array<std::string, 3>> rows = {{"Layer", "Output shape", "Parameters"}};
  for (const LayerSummary& layer : summary.layers) rows.push_back(cells_of(layer));
  std::array<size_t, 3> widths = {};
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string table;
  for (const auto& row : rows) {
    table += fmt::format("{:<{}}  {:<{}}  {:>{}}\n", row[0], widths[0], row[1], widths[1], row[2], widths[2]);
  }
  return table +
         detail::message("{} parameters, {} trainable", {summary.parameters, summary.trainable_parameters});
}

std::ostream& operator<<(std::ostream& out, const Summary& summary) { return out << to_string(summary); }

}  // namespace nn

nn::Summary detail::summarise(const nn::Module& model, const std::function<void()>& forward) try {
  const NoGradGuard no_grad;
  // The model may draw numbers on the CPU; the run that follows must get the ones that it would have.
  const GeneratorGuard scratch(default_generator().clone());
  nn::DryRun run(const_cast<nn::Module&>(model));
  forward();
  nn::Summary summary{.parameters = nn::count_parameters(model, false),
                      .trainable_parameters = nn::count_parameters(model, true)};
  nn::add_layers(summary, run, model, "", 0);
  return summary;
} catch (...) {
  rethrow_in("summary");
}

Dtype detail::input_dtype_of(const nn::Module& model) {
  for (const Tensor& parameter : model.parameters()) {
    if (parameter.is_floating_point()) return parameter.dtype();
  }
  return kFloat32;
}

}  // namespace tenon
