#include "call_graph.h"

#include <algorithm>
#include <set>

#include "core/src/dispatch/dispatch.h"
#include "core/src/dispatch/interceptor.h"
#include "core/src/tensor/raw_tensor.h"
#include "tenon/detail/typed_call.h"
#include "tenon/grad_mode.h"

namespace tenon::detail {
namespace {

using Id = CallGraph::Id;

Tensor copy_of_constant(const Tensor& constant) {
  Tensor copy = copy_of(constant);
  copy.impl().is_wrapped_number = constant.impl().is_wrapped_number;
  return copy;
}

class Tracer final : Interceptor {
 public:
  Tracer(CallGraph& graph, const std::function<bool(const Operator&)>& keeps)
      : graph_(graph), keeps_(keeps), tape_(RandomTape::Mode::Record, graph.draws) {}

  Id add_computed(const Tensor& tensor) {
    if (tensor.defined()) computed_.insert(tensor.impl().storage.get());
    return add(tensor);
  }

  /// A tensor that has no value yet is a constant, or else a detached alias of a value.
  Id id_of(const Tensor& tensor) {
    if (const auto found = ids_.find(&tensor.impl()); found != ids_.end()) return found->second;
    const auto source = std::ranges::find_if(tensors_, [&](const Tensor& known) {
      return known.defined() && known.is_alias_of(tensor) && known.sizes() == tensor.sizes() &&
             known.strides() == tensor.strides() && known.storage_offset() == tensor.storage_offset();
    });
    if (source != tensors_.end() && !tensor.requires_grad()) {
      const auto source_id = static_cast<Id>(source - tensors_.begin());
      graph_.steps.push_back({.call = {}, .inputs = {{source_id, 0}}, .outputs = {add(tensor)}});
      return graph_.steps.back().outputs[0];
    }
    const bool is_local =
        tensor.impl().storage->serial() - first_serial_ < Storage::next_serial() - first_serial_;
    TENON_CHECK(!is_local || (!is_computed(tensor) && !tensor.requires_grad()),
                "a tensor of shape {} or its gradient comes from code that is not an operator, such as an "
                "autograd::Function, so it cannot be traced",
                tensor.sizes());
    const Id id = add(tensor);
    graph_.constants[id] = {is_local ? copy_of_constant(tensor) : tensor, is_local};
    return id;
  }

 private:
  bool intercept(const Operator& op, const Call& call, Outputs* outputs) override {
    if (is_inside_step_) return next(op, call, outputs);
    TENON_CHECK(!op.traits().data_dependent_shape,
                "the shape of the result depends on the values of the inputs, so it cannot be traced");
    std::optional<std::vector<Value>> arguments = call.box();
    if (op.has_reference() && (!arguments || (keeps_ && !keeps_(op)))) {
      if (outputs != nullptr) run_as_reference(op, call, *outputs);
      return outputs != nullptr;
    }
    TENON_CHECK(arguments, "an argument cannot be stored and there is no reference, so it cannot be traced");

    CallGraph::Step step{.call = {&op, std::move(*arguments), outputs == nullptr},
                         .without_gradient = had_gradients_ && !GradMode::is_enabled()};
    for (const Call::Input& input : call.inputs) {
      Value& argument = step.call.arguments[input.argument];
      argument = argument.get_if<std::vector<Tensor>>() ? Value(std::vector<Tensor>()) : Value();
      if (input.tensor->defined()) step.inputs.push_back({id_of(*input.tensor), input.argument});
    }
    if (!run_step(op, call, outputs)) return false;
    for (const Call::Input& input : call.inputs) {
      if (input.tensor->defined() && is_target(op, call, input, outputs == nullptr))
        computed_.insert(input.tensor->impl().storage.get());
    }
    for (const Tensor& output : outputs != nullptr ? TensorList(*outputs) : TensorList())
      step.outputs.push_back(add_computed(output));
    graph_.steps.push_back(std::move(step));
    return true;
  }

  bool run_step(const Operator& op, const Call& call, Outputs* outputs) {
    is_inside_step_ = true;
    const std::unique_ptr<bool, void (*)(bool*)> restore(&is_inside_step_, [](bool* flag) { *flag = false; });
    return next(op, call, outputs);
  }

  void before_host_read(const Tensor& tensor, HostRead /*how*/) override {
    TENON_CHECK(is_inside_step_ || !is_computed(tensor),
                "the traced function reads the values of a tensor of shape {} outside an operator, so other "
                "inputs could make it take other steps",
                tensor.sizes());
  }

  bool is_computed(const Tensor& tensor) const { return computed_.contains(tensor.impl().storage.get()); }

  Id add(const Tensor& tensor) {
    const auto id = static_cast<Id>(tensors_.size());
    tensors_.push_back(tensor);
    graph_.values.push_back(tensor.defined() ? TensorSpec::like(tensor) : TensorSpec{.absent = true});
    if (tensor.defined()) ids_[&tensor.impl()] = id;
    return id;
  }

  CallGraph& graph_;
  const std::function<bool(const Operator&)>& keeps_;
  RandomTape tape_;
  const uint64_t first_serial_ = Storage::next_serial();
  const bool had_gradients_ = GradMode::is_enabled();
  bool is_inside_step_ = false;
  std::vector<Tensor> tensors_;  // by id; holding them keeps the addresses below distinct
  std::map<const TensorImpl*, Id> ids_;
  std::set<const Storage*> computed_;
};

// The same position as `stream`, in the new range that replaces the one in which it lay.
RandomStream redrawn(RandomStream stream, ArrayRef<Draw> draws, ArrayRef<RandomStream> fresh) {
  for (size_t i = draws.size(); i-- > 0;) {
    const RandomStream& old = draws[i].stream;
    if (old.key == stream.key && old.offset <= stream.offset)
      return {fresh[i].key, fresh[i].offset + (stream.offset - old.offset)};
  }
  return stream;
}

std::vector<Tensor> run_owned(const OwnedCall& call, std::vector<Value> arguments) {
  if (!call.in_place) return call.op->call(arguments);
  const Tensor target = arguments[0].toTensor();
  arguments[0] = target.clone();
  target.copy_(call.op->call(arguments)[0]);
  return {};
}

}  // namespace

CallGraph trace(const std::function<std::vector<Tensor>(TensorList)>& function, TensorList arguments,
                const std::function<bool(const Operator&)>& keeps) {
  CallGraph graph;
  Tracer tracer(graph, keeps);
  for (const Tensor& argument : arguments) {
    TENON_CHECK(
        std::ranges::count_if(arguments, [&](const Tensor& t) { return t.is_alias_of(argument); }) == 1,
        "two arguments share memory, so the trace could not tell them apart; clone one of them");
    graph.inputs.push_back(tracer.add_computed(argument));
  }
  for (const Tensor& output : function(arguments)) graph.outputs.push_back(tracer.id_of(output));
  return graph;
}

std::vector<Tensor> CallGraph::run(TensorList arguments) const {
  TENON_CHECK(arguments.size() == inputs.size(), "the graph takes {} tensors, got {}", inputs.size(),
              arguments.size());
  std::vector<Tensor> tensors(values.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorSpec& spec = values[inputs[i]];
    TENON_CHECK(arguments[i].sizes() == spec.sizes && arguments[i].dtype() == spec.dtype,
                "argument {} was traced as {} of shape {}, got {} of shape {}", i, spec.dtype, spec.sizes,
                arguments[i].dtype(), arguments[i].sizes());
    tensors[inputs[i]] = arguments[i];
  }
  for (const auto& [id, constant] : constants)
    tensors[id] = constant.is_local ? copy_of_constant(constant.tensor) : constant.tensor;
  std::vector<RandomStream> fresh;
  fresh.reserve(draws.size());
  for (const Draw& draw : draws) fresh.push_back(default_generator().reserve(draw.elements));

  for (const Step& step : steps) {
    if (step.call.op == nullptr) {
      tensors[step.outputs[0]] = tensors[step.inputs[0].value].detach();
      continue;
    }
    std::vector<Value> given = step.call.arguments;
    for (Value& value : given) {
      if (const auto* stream = value.get_if<RandomStream>()) value = redrawn(*stream, draws, fresh);
    }
    for (const auto [id, argument] : step.inputs) {
      std::vector<Tensor> list =
          given[argument].has_value() ? given[argument].toTensorVector() : std::vector<Tensor>();
      list.push_back(tensors[id]);
      given[argument] = given[argument].has_value() ? Value(list) : Value(tensors[id]);
    }
    const AutoGradMode mode(GradMode::is_enabled() && !step.without_gradient);
    const std::vector<Tensor> results = run_owned(step.call, std::move(given));
    for (size_t i = 0; i < results.size(); ++i) tensors[step.outputs[i]] = results[i];
  }
  std::vector<Tensor> results;
  results.reserve(outputs.size());
  for (const Id id : outputs) results.push_back(tensors[id]);
  return results;
}

}  // namespace tenon::detail
