// Follows the steps of a trace, and keeps the present value of each block of memory as they write to it.

#include "translate.h"

#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"
#include "rules.h"
#include "tenon/factories.h"
#include "views.h"

namespace tenon::onnx {
namespace {

using detail::CallGraph;
using Id = CallGraph::Id;

const Rule* rule_for(const Operator& op) {
  static const auto* const rules = [] {
    auto* all = new Rules;
    for (const auto add : {add_pointwise_rules, add_axis_rules, add_product_rules, add_image_rules,
                           add_norm_rules, add_recurrent_rule})
      add(*all);
    return all;
  }();
  const auto found = op.name().starts_with("tenon::") ? rules->find(op.record().label) : rules->end();
  return found == rules->end() ? nullptr : &found->second;
}

bool makes_views(const CallGraph::Step& step) {
  return step.call.op == nullptr || step.call.op->traits().view;
}

bool ignores_old_values(const CallGraph::Step& step) {
  return step.call.op->name() == "tenon::copy" || step.call.op->name() == "tenon::fill";
}

class Translator {
 public:
  explicit Translator(const CallGraph& calls) : calls_(calls), slots_(calls.values.size()) {
    for (Id id = 0; id < std::ssize(slots_); ++id) slots_[id].owner = id;
    for (const CallGraph::Step& step : calls.steps) makes_views(step) ? link_views(step) : note_uses(step);
    for (const Id id : calls.outputs) note_use(id, false);
  }

  Graph run() && {
    graph_.origin = "the input";
    for (const Id id : calls_.inputs) {
      const TensorSpec& spec = calls_.values[id];
      graph_.inputs.push_back({graph_.add({.type = kInput}, spec.dtype), spec.sizes});
    }
    for (size_t i = 0; i < calls_.inputs.size(); ++i) write(calls_.inputs[i], graph_.inputs[i].wire);
    for (const CallGraph::Step& step : calls_.steps) {
      if (!makes_views(step)) translate(step);
    }
    graph_.origin = "the output";
    for (const Id id : calls_.outputs) {
      const TensorSpec& spec = calls_.values[id];
      graph_.outputs.push_back({graph_.cast(read(id), spec.dtype), spec.sizes});
    }
    graph_.prune();
    return std::move(graph_);
  }

 private:
  // What is known about one value of the trace.
  struct Slot {
    Id owner = 0;  // the value whose memory it lies in, which may be itself
    // For a view.
    Id base = 0;
    const CallGraph::Step* step = nullptr;
    size_t piece = 0;
    // An owner's version counts the writes. A view's wire is up to date if its version is the owner's.
    Wire wire;
    int64_t version = 0;
    // For a constant that the model made: whether anything reads what it first held, which after `empty` is
    // garbage. While that is not known, `unwritten` flags the elements that still hold it.
    bool is_read = false;
    Tensor unwritten;
  };

  void link_views(const CallGraph::Step& step) {
    const Id base = step.inputs[0].value;
    const Id owner = slots_[base].owner;
    const bool sees_all = step.call.op != nullptr && step.call.op->name() == "tenon::as_strided";
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      Slot& slot = slots_[step.outputs[i]];
      slot.owner = owner;
      slot.base = sees_all ? owner : base;
      slot.step = &step;
      slot.piece = i;
    }
  }

  void note_uses(const CallGraph::Step& step) {
    const bool skips_first = ignores_old_values(step);
    for (size_t i = skips_first ? 1 : 0; i < step.inputs.size(); ++i) note_use(step.inputs[i].value, false);
    if (step.attached) note_use(*step.attached, false);
    if (skips_first && step.call.in_place) note_use(step.inputs[0].value, true);
  }

  void note_use(Id id, bool overwrites) {
    const Id owner = slots_[id].owner;
    Slot& slot = slots_[owner];
    if (slot.is_read || !calls_.constants.contains(owner)) return;
    const TensorSpec& whole = calls_.values[owner];
    const TensorSpec& part = calls_.values[id];
    if (detail::checked_numel(part.sizes) == 0) return;
    if (!slot.unwritten.defined()) {
      slot.is_read = !overwrites;
      if (slot.is_read) return;
      slot.unwritten =
          ones({whole.storage_offset + detail::checked_extent(whole.sizes, whole.strides)}, kBool);
    }
    const Tensor flags = slot.unwritten.as_strided(part.sizes, part.strides, part.storage_offset);
    overwrites ? static_cast<void>(flags.fill_(false))
               : static_cast<void>(slot.is_read = flags.any().item<bool>());
  }

  Wire constant(Id id) {
    const auto& [tensor, is_local] = calls_.constants.at(id);
    const Dtype dtype = held(tensor.dtype());
    if (!is_local) return graph_.cast(graph_.add({.type = kWeight, .value = tensor}, tensor.dtype()), dtype);
    if (!slots_[id].is_read || tensor.numel() == 0) return graph_.full(tensor.sizes(), 0, dtype);
    const Tensor values = detail::contiguous_on_host(tensor, dtype);
    const std::string_view bytes = bytes_of(values);
    const bool is_uniform = bytes.starts_with(bytes.substr(values.element_size()));
    return is_uniform ? graph_.full(values.sizes(), values.view({-1})[0].item(), dtype)
                      : graph_.constant(values);
  }

  View view_of(Id id) const {
    const Slot& slot = slots_[id];
    return {*slot.step->call.op, slot.step->call.arguments, slot.piece, calls_.values[slot.base],
            calls_.values[id]};
  }
  bool is_detached(Id id) const { return slots_[id].step->call.op == nullptr; }

  Wire read_from(Id id, Wire base) {
    if (is_detached(id)) return base;
    const View view = view_of(id);
    const std::string_view reader = std::exchange(graph_.origin, view.op.record().label);
    const Wire part = read_view(graph_, view, base);
    graph_.origin = reader;
    return part;
  }

  Wire read(Id id) {
    Slot& slot = slots_[id];
    if (slot.owner != id && (!slot.wire || slot.version != slots_[slot.owner].version)) {
      slot.wire = read_from(id, read(slot.base));
      slot.version = slots_[slot.owner].version;
    } else if (!slot.wire) {
      TENON_CHECK(
          calls_.constants.contains(id),
          "{} reads a result of shape {} that an operator keeps only for its backward pass, and ONNX has no "
          "such result",
          graph_.origin, calls_.values[id].sizes);
      slot.wire = constant(id);
    }
    return slot.wire;
  }

  // The position of each element in its owner, in row-major order.
  Wire positions_of(Id id) {
    if (slots_[id].owner != id) return read_from(id, positions_of(slots_[id].base));
    const DimVector& sizes = calls_.values[id].sizes;
    return graph_.reshape(graph_.range(detail::checked_numel(sizes)), sizes);
  }

  void write(Id id, Wire value) {
    const Id owner = slots_[id].owner;
    value = graph_.cast(value, held(calls_.values[id].dtype));
    bool can_rebuild = true;
    for (Id view = id; view != owner; view = slots_[view].base)
      can_rebuild = can_rebuild && (is_detached(view) || can_rebuild_base(view_of(view)));
    if (can_rebuild) {
      for (; id != owner; id = slots_[id].base) {
        if (!is_detached(id)) value = rebuild_base(graph_, view_of(id), read(slots_[id].base), value);
      }
    } else {
      const auto flat = [&](Wire x) { return graph_.reshape(x, {-1}); };
      value = graph_.reshape(
          graph_.add("ScatterElements", {flat(read(owner)), flat(positions_of(id)), flat(value)}),
          calls_.values[owner].sizes);
    }
    slots_[owner].wire = value;
    ++slots_[owner].version;
  }

  // A tensor with the value's shape and dtype, and its rank in type promotion.
  Tensor stand_in(Id id) const {
    const auto found = calls_.constants.find(id);
    if (found != calls_.constants.end() && found->second.tensor.impl().is_wrapped_number)
      return found->second.tensor;
    return detail::allocate(calls_.values[id].sizes, calls_.values[id].dtype, kMeta);
  }

  void translate(const CallGraph::Step& traced) {
    const Operator& op = *traced.call.op;
    const Rule* rule = rule_for(op);
    TENON_CHECK(rule || !op.traits().random, "the model draws random numbers in {}", op.record().label);
    TENON_CHECK(rule,
                "the operator {} has neither a translation to ONNX nor a reference; add a reference to its "
                "declaration",
                op.name());
    graph_.origin = op.record().label;
    Step step{.arguments = traced.call.arguments, .type = rule->type};
    step.wires.resize(step.arguments.size());
    std::vector<std::vector<Tensor>> tensors(step.arguments.size());
    for (const auto [id, argument] : traced.inputs) {
      step.wires[argument].push_back(read(id));
      tensors[argument].push_back(stand_in(id));
    }
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!tensors[i].empty())
        step.arguments[i] = step.arguments[i].has_value() ? Value(tensors[i]) : Value(tensors[i][0]);
    }
    if (traced.attached) step.attached = read(*traced.attached);
    // A result that goes over the first argument is computed in its own dtype.
    step.result = traced.call.in_place ? TensorSpec::like(op.call(step.arguments)[0])
                                       : calls_.values[traced.outputs[0]];

    const Wires results = rule->translate(graph_, step);
    if (traced.call.in_place)
      return write(traced.inputs[0].value, graph_.cast(results[0], held(step.result.dtype)));
    for (size_t i = 0; i < results.size(); ++i) write(traced.outputs[i], results[i]);
  }

  const CallGraph& calls_;
  std::vector<Slot> slots_;
  Graph graph_;
};

}  // namespace

bool is_real(ArrayRef<Value> arguments) { return arguments[0].toTensor().is_floating_point(); }
bool is_at_most_float32(ArrayRef<Value> arguments) {
  return is_real(arguments) && arguments[0].toTensor().dtype() != kFloat64;
}
bool is_plain_layer(ArrayRef<Value> arguments) {
  return is_at_most_float32(arguments) && arguments[0].toTensor().numel() > 0;
}

bool has_rule(const Operator& op, ArrayRef<Value> arguments) {
  const Rule* rule = rule_for(op);
  // An undefined first argument is left to the reference, which reports it.
  const bool is_undefined =
      !arguments.empty() && arguments[0].isTensor() && !arguments[0].toTensor().defined();
  return rule != nullptr && !is_undefined && (rule->accepts == nullptr || rule->accepts(arguments));
}

Graph translate(const CallGraph& calls) { return Translator(calls).run(); }

}  // namespace tenon::onnx
