#include "call_graph.h"

#include <algorithm>
#include <string_view>

#include "core/src/dispatch/dispatch.h"
#include "core/src/dispatch/interceptor.h"
#include "core/src/tensor/layout.h"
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

uint64_t storage_of(const Tensor& tensor) { return tensor.impl().storage->serial(); }

size_t hash_of_memory(const Tensor& tensor) {
  const Storage& storage = *tensor.impl().storage;
  if (!tensor.is_cpu()) return 0;
  return std::hash<std::string_view>()(
      {static_cast<const char*>(storage.handle()), static_cast<size_t>(storage.size_bytes())});
}

class Tracer;
constinit thread_local Tracer* innermost_tracer = nullptr;

class Tracer final : Interceptor {
 public:
  Tracer(CallGraph& graph, const TraceOptions& options)
      : graph_(graph), options_(options), tape_(RandomTape::Mode::Record, graph.draws) {}
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer() override { innermost_tracer = outer_tracer_; }

  Id add_argument(const Tensor& tensor) {
    Memory& memory = memories_[storage_of(tensor)];
    memory.is_argument = memory.varies = true;
    return add(tensor);
  }

  /// A tensor that has no value yet is a constant, or else a detached alias of a value.
  Id id_of(const Tensor& tensor) {
    Memory& memory = memories_[storage_of(tensor)];
    TENON_CHECK(!memory.hash || *memory.hash == hash_of_memory(tensor),
                "a tensor of shape {} was written through a pointer after an operator had used it, and that "
                "write cannot be traced",
                tensor.sizes());
    const auto has_its_layout = [&](Id id) {
      const TensorSpec& spec = graph_.values[id];
      return tensor.sizes() == spec.sizes && tensor.strides() == spec.strides &&
             tensor.storage_offset() == spec.storage_offset && tensor.dtype() == spec.dtype;
    };
    // A call such as transpose_ changes the layout of a known tensor.
    const auto known = live_.find(&tensor.impl());
    if (known != live_.end() && std::ranges::binary_search(memory.values, known->second.id) &&
        has_its_layout(known->second.id))
      return known->second.id;
    const auto source = std::ranges::find_if(memory.values, has_its_layout);
    if (source != memory.values.end() && (!tensor.requires_grad() || options_.freezes_state)) {
      graph_.steps.push_back({.call = {}, .inputs = {{*source, 0}}, .outputs = {add(tensor)}});
      return graph_.steps.back().outputs[0];
    }
    const bool local = is_local(tensor);
    TENON_CHECK(!memory.is_argument && (!local || (memory.values.empty() &&
                                                   (!tensor.requires_grad() || options_.freezes_state))),
                "a tensor of shape {} or its gradient comes from code that is not an operator, such as an "
                "autograd::Function, so it cannot be traced",
                tensor.sizes());
    const Id id = add(tensor);
    const Hidden hidden(*this);
    graph_.constants[id] = {local ? copy_of_constant(tensor) : tensor, local};
    return id;
  }

  bool records() const { return !is_hidden_; }
  bool varies(const Tensor& tensor) const {
    const auto found = memories_.find(storage_of(tensor));
    return found != memories_.end() && found->second.varies;
  }
  TracedRouting routing() const { return options_.routing; }
  void attach(const Tensor& tensor) { attached_ = id_of(tensor); }

 private:
  // What is known about one storage.
  struct Memory {
    std::vector<Id> values;
    bool is_argument = false;
    bool varies = false;         // another run of the graph may find other values in it
    bool is_exposed = false;     // the function has a pointer to it
    std::optional<size_t> hash;  // of an exposed storage, as the graph knows it
  };

  // A tensor that the function may still use. Holding it keeps its address from being used again.
  struct Live {
    Tensor tensor;
    Id id;
  };

  // For a scope, calls and reads are those of a step or of the tracer, and not the function's own.
  class Hidden {
   public:
    explicit Hidden(Tracer& tracer) : flag_(tracer.is_hidden_), was_(std::exchange(flag_, true)) {}
    Hidden(const Hidden&) = delete;
    Hidden& operator=(const Hidden&) = delete;
    ~Hidden() { flag_ = was_; }

   private:
    bool& flag_;
    bool was_;
  };

  bool intercept(const Operator& op, const Call& call, Outputs* outputs) override {
    if (is_hidden_) return next(op, call, outputs);
    // So a trace needs little more memory than a plain call.
    std::erase_if(live_, [](const auto& entry) { return entry.first->use_count() == 1; });
    const bool in_place = outputs == nullptr;
    const std::optional<Id> attached = std::exchange(attached_, {});
    const bool result_varies = !options_.freezes_state ||
                               std::ranges::any_of(call.inputs,
                                                   [&](const Call::Input& input) {
                                                     return input.tensor->defined() && varies(*input.tensor);
                                                   }) ||
                               attached;
    if (op.traits().data_dependent_shape) {
      TENON_CHECK(!result_varies,
                  "the shape of the result depends on the values of the inputs, so it cannot be traced");
      const Hidden hidden(*this);  // its results become constants
      return next(op, call, outputs);
    }
    std::optional<std::vector<Value>> arguments = call.box();
    if (op.has_reference() && (!arguments || (options_.keeps && !options_.keeps(op, *arguments)))) {
      if (!in_place) record_reference(op, call, *outputs);
      return !in_place;
    }
    TENON_CHECK(arguments, "an argument cannot be stored and there is no reference, so it cannot be traced");

    CallGraph::Step step{.call = {&op, std::move(*arguments), in_place},
                         .without_gradient = had_gradients_ && !GradMode::is_enabled(),
                         .attached = attached};
    for (const Call::Input& input : call.inputs) {
      Value& argument = step.call.arguments[input.argument];
      argument = argument.get_if<std::vector<Tensor>>() ? Value(std::vector<Tensor>()) : Value();
      if (!input.tensor->defined()) continue;
      step.inputs.push_back({id_of(*input.tensor), input.argument});
      TENON_CHECK(
          !options_.freezes_state || !is_target(op, call, input, in_place) || is_local(*input.tensor) ||
              memories_[storage_of(*input.tensor)].is_argument,
          "the model writes to a tensor of shape {} that outlives the call, as batch norm does in training "
          "mode; call eval() on the model, or make that tensor an input and an output",
          input.tensor->sizes());
    }
    if (const Hidden hidden(*this); !next(op, call, outputs)) return false;
    for (const Call::Input& input : call.inputs) {
      if (input.tensor->defined() && is_target(op, call, input, in_place))
        note_write(*input.tensor, result_varies);
    }
    for (const Tensor& output : in_place ? TensorList() : TensorList(*outputs)) {
      if (output.defined() && !op.traits().view) note_write(output, result_varies);
      step.outputs.push_back(add(output));
    }
    graph_.steps.push_back(std::move(step));
    return true;
  }

  // The function must get what a plain call gives it: results in new memory, laid out as the shape rule says.
  static void record_reference(const Operator& op, const Call& call, Outputs& outputs) {
    run_as_reference(op, call, outputs);
    const Dispatch dispatch(op.record(), call);
    for (size_t i = 0; i < dispatch.specs().size(); ++i) {
      const TensorSpec& spec = dispatch.specs()[i];
      Tensor& output = outputs[i];
      if (spec.absent) {
        output = Tensor();
      } else if (aliases_an_input(output, call) ||
                 !same_strides(spec.sizes, output.strides(), strides_of(spec))) {
        output = allocate_strided(spec.sizes, strides_of(spec), spec.dtype, output.device()).copy_(output);
      }
    }
  }

  void note_write(const Tensor& tensor, bool values_vary) {
    Memory& memory = memories_[storage_of(tensor)];
    memory.varies = memory.varies || values_vary;
    if (memory.is_exposed) memory.hash = hash_of_memory(tensor);
  }

  void before_host_read(const Tensor& tensor, HostRead how) override {
    if (is_hidden_) return;
    TENON_CHECK(!varies(tensor),
                "the traced function reads the values of a tensor of shape {} outside an operator, so other "
                "inputs could make it take other steps",
                tensor.sizes());
    if (how != HostRead::Pointer || !is_local(tensor)) return;
    Memory& memory = memories_[storage_of(tensor)];
    memory.is_exposed = true;
    if (!memory.hash && !memory.values.empty()) memory.hash = hash_of_memory(tensor);
  }

  bool is_local(const Tensor& tensor) const {
    return storage_of(tensor) - first_serial_ < Storage::next_serial() - first_serial_;
  }

  Id add(const Tensor& tensor) {
    const auto id = static_cast<Id>(graph_.values.size());
    TensorSpec& spec = graph_.values.emplace_back(TensorSpec{.absent = true});
    if (!tensor.defined()) return id;
    spec = {tensor.sizes(), tensor.dtype(), tensor.strides(), tensor.storage_offset()};
    Memory& memory = memories_[storage_of(tensor)];
    memory.values.push_back(id);
    if (memory.is_exposed && !memory.hash) memory.hash = hash_of_memory(tensor);
    live_.insert_or_assign(&tensor.impl(), Live{tensor, id});
    return id;
  }

  CallGraph& graph_;
  const TraceOptions& options_;
  RandomTape tape_;
  Tracer* const outer_tracer_ = std::exchange(innermost_tracer, this);
  const uint64_t first_serial_ = Storage::next_serial();
  const bool had_gradients_ = GradMode::is_enabled();
  bool is_hidden_ = false;
  std::optional<Id> attached_;
  std::map<uint64_t, Memory> memories_;  // by the storage's serial number
  std::map<const TensorImpl*, Live> live_;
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
                const TraceOptions& options) {
  CallGraph graph;
  Tracer tracer(graph, options);
  for (const Tensor& argument : arguments) {
    TENON_CHECK(
        std::ranges::count_if(arguments, [&](const Tensor& t) { return t.is_alias_of(argument); }) == 1,
        "two arguments share memory, so the trace could not tell them apart; clone one of them");
    graph.inputs.push_back(tracer.add_argument(argument));
  }
  for (const Tensor& output : function(arguments)) {
    TENON_CHECK(output.defined(), "output {} is an undefined tensor", graph.outputs.size());
    graph.outputs.push_back(tracer.id_of(output));
  }
  return graph;
}

bool is_tracing() { return innermost_tracer != nullptr && innermost_tracer->records(); }
bool is_traced(const Tensor& tensor) { return is_tracing() && innermost_tracer->varies(tensor); }
TracedRouting traced_routing(const Tensor& ids) {
  return is_traced(ids) ? innermost_tracer->routing() : TracedRouting::None;
}
void attach_to_next_step(const Tensor& tensor) { innermost_tracer->attach(tensor); }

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
