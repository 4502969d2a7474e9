// The backward pass. It runs on the calling thread and keeps all its state in one object, so a backward
// function may start another pass. Nothing here recurses as deep as the graph.

#include <algorithm>
#include <memory_resource>
#include <queue>
#include <unordered_map>

#include "autograd/src/call/anomaly.h"
#include "autograd/src/call/autocasting.h"
#include "autograd/src/replay/step_watcher.h"
#include "core/src/profiler/profile_log.h"
#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"
#include "graph.h"
#include "graph_ops.h"
#include "nesting.h"
#include "tenon/autograd.h"
#include "view_gradient.h"

namespace tenon {
namespace detail {
namespace {

constinit thread_local int nested_passes = 0;

// Sums over broadcast dimensions and converts, once and here, so that no gradient rule has to.
Tensor conform(Tensor gradient, const OutputInfo& info) {
  if (gradient.sizes() != info.sizes) {
    TENON_CHECK(broadcasts_to(info.sizes, gradient.sizes()),
                "the backward function returned a gradient of shape {} for an input of shape {}; a gradient "
                "must have its input's shape, or one that the input broadcasts to",
                gradient.sizes(), info.sizes);
    gradient = graph_ops.sum_to(gradient, info.sizes);
  }
  if (gradient.dtype() != info.dtype || gradient.device() != info.device) {
    gradient = graph_ops.convert(gradient, info.device, info.dtype);
  }
  return gradient;
}

void add_into(Tensor& sum, Tensor addend) {
  if (!sum.defined()) {
    sum = std::move(addend);
    return;
  }
  if (!is_exclusively_owned(sum)) std::swap(sum, addend);
  if (is_exclusively_owned(sum)) {
    graph_ops.add_in_place(sum, addend);
  } else {
    sum = graph_ops.add(sum, addend);
  }
}

Tensor starting_gradient(const Tensor& output, const Tensor& given) {
  if (given.defined()) {
    TENON_CHECK(given.sizes() == output.sizes(),
                "the gradient argument must have the shape of its output, but a gradient of shape {} was "
                "given for a tensor of shape {}",
                given.sizes(), output.sizes());
    TENON_CHECK(given.device() == output.device() || given.dim() == 0,
                "the gradient argument must be on the device of its output, but a gradient on {} was given "
                "for a tensor on {}",
                given.device(), output.device());
    return conform(given, OutputInfo::of(output));
  }
  TENON_CHECK(output.numel() == 1,
              "a tensor of shape {} needs a gradient argument, which can be left out only for a tensor of "
              "one element; pass a gradient of that shape, or reduce the tensor with sum() or mean()",
              output.sizes());
  Tensor one = allocate(output.sizes(), output.dtype(), output.device());
  fill_elements(one, 1);
  return one;
}

}  // namespace

/// What one pass knows about a node.
struct BackwardTask {
  BackwardTask() {}  // NOLINT(modernize-use-equals-default): that would zero the inline buffers too

  Node* node = nullptr;
  size_t discovered = 0;
  int64_t waiting = 0;  // edges into the node that have yet to deliver
  bool explored = false;
  bool propagates = false;  // a needed node lies beyond it
  bool needed = false;      // that, or it is a target
  SmallVector<BackwardTask*, 2> next;
  SmallVector<size_t, 1> targets;
  SmallVector<Tensor, 1> grads;
};

namespace {

// The gradient of an output so far, in memory that may be added to.
Tensor writable_sum(BackwardTask& task, uint32_t output) {
  task.grads.resize(task.node->outputs.size());
  Tensor& sum = task.grads[output];
  if (sum.defined() && can_add_in_place(sum)) return sum;
  const OutputInfo& info = task.node->outputs[output];
  Tensor fresh = allocate(info.sizes, info.dtype, info.device);
  sum.defined() ? graph_ops.copy(fresh, sum) : fill_elements(fresh, 0);
  sum = std::move(fresh);
  return sum;
}

// A view whose own gradient nobody asks for has no sum, but a part of its input's. So x[i][j] costs one
// element, and not a row. `most_views` bounds the walk, which from each link of a long chain would be
// quadratic.
Tensor running_sum_of_input(const BackwardTask& user, size_t input, int most_views = 8) {
  BackwardTask& maker = *user.next[input];
  const Node& node = *maker.node;
  if (most_views > 0 && !node.observers && maker.targets.empty()) {
    if (const auto* view = node.backward.target<ViewGradient>())
      return view->view_of(running_sum_of_input(maker, 0, most_views - 1));
    if (const auto* reshaping = node.backward.target<ReshapeGradient>()) {
      const Tensor whole = running_sum_of_input(maker, 0, most_views - 1);
      if (view_strides(whole, node.outputs[0].sizes)) return reshaping->reshape(whole, node.outputs[0].sizes);
    }
  }
  return writable_sum(maker, user.node->inputs[input].output);
}

}  // namespace

class Engine {
 public:
  /// What becomes of the gradients of the targets.
  enum class Goal : uint8_t { Accumulate, Return };

  /// Without targets, every leaf is one.
  Engine(Goal goal, TensorList targets, bool retain_graph)
      : goal_(goal), everything_(targets.empty()), retain_graph_(retain_graph), results_(targets.size()) {
    for (size_t i = 0; i < targets.size(); ++i) {
      TENON_CHECK(edge_of(targets[i]), "input {} does not require grad", i);
      if (goal == Goal::Accumulate) targets[i].retain_grad();
      targets_.push_back(edge_of(targets[i]));
      task_for(*targets_[i].node).targets.push_back(i);
    }
  }

  /// Finds the part of the graph that lies between `outputs` and the targets.
  void plan(TensorList outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      TENON_CHECK(edge_of(outputs[i]),
                  "output {} does not require grad, so there is no graph to differentiate; if the output is "
                  "itself a gradient, compute it with create_graph = true",
                  i);
      roots_.push_back(edge_of(outputs[i]));
      explore(task_for(*roots_[i].node));
    }
  }

  bool reaches(size_t target) { return task_for(*targets_[target].node).explored; }

  std::vector<Tensor> run(std::vector<Tensor> gradients,
                          const std::function<void(const Node&)>& after_node = {}) {
    // Each gradient has the dtype that the forward pass chose.
    const NoAutocast no_autocast;
    const NestingLevel level(nested_passes, "backward passes");
    for (size_t i = 0; i < roots_.size(); ++i) {
      Task& task = task_for(*roots_[i].node);
      const bool first = task.grads.empty();
      deliver(task, roots_[i].output, std::move(gradients[i]));
      if (first && task.needed && task.waiting == 0) ready_.push(&task);
    }
    while (!ready_.empty()) {
      Task& task = *ready_.top();
      ready_.pop();
      try {
        ProfileScope profile;
        if (active_profile != nullptr) begin_profile(profile, task);
        if (task.node->observers) run_hooks(task);
        hand_over(task);
        if (task.propagates) propagate(task);
        task.grads.clear();
        if (after_node) after_node(*task.node);
      } catch (...) {
        rethrow_in(std::string(task.node->name));
      }
    }
    return std::move(results_);
  }

  static SmallVector<Tensor, 3> run_alone(Node& node, const Tensor& gradient) {
    std::vector<Task> tasks(node.inputs.size() + 1);
    Task& task = tasks.back();
    task.node = &node;
    task.grads.push_back(gradient);
    BackwardPass pass(task, node, task.grads);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      tasks[i].node = node.inputs[i].node.get();
      task.next.push_back(&tasks[i]);
      pass.inputs_.push_back({.needed = tasks[i].node != nullptr});
    }
    node.backward(pass);
    SmallVector<Tensor, 3> results(node.inputs.size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (pass.needs(i)) results[i] = tasks[i].grads.empty() ? pass.inputs_[i].gradient : tasks[i].grads[0];
    }
    return results;
  }

 private:
  using Task = BackwardTask;

  // Leaves go first, which frees their buffers, and then the newest node, whose values are still in cache.
  // The order depends on the graph alone, and with it the order of every sum.
  struct RunsLater {
    bool operator()(const Task* a, const Task* b) const {
      return std::tuple(a->node->is_leaf(), a->node->sequence, a->discovered) <
             std::tuple(b->node->is_leaf(), b->node->sequence, b->discovered);
    }
  };

  Task& task_for(Node& node) {
    Task& task = tasks_[&node];
    if (task.node == nullptr) {
      task.node = &node;
      task.discovered = tasks_.size();
    }
    return task;
  }

  // Depth first, since a node is needed only once all beyond it are known.
  void explore(Task& root) {
    std::vector<Task*> path;
    if (!std::exchange(root.explored, true)) path.push_back(&root);
    while (!path.empty()) {
      Task& task = *path.back();
      if (task.next.size() < task.node->inputs.size()) {
        const Edge& edge = task.node->inputs[task.next.size()];
        Task* next = edge ? &task_for(*edge.node) : nullptr;
        task.next.push_back(next);
        if (next != nullptr) {
          ++next->waiting;
          if (!std::exchange(next->explored, true)) path.push_back(next);
        }
        continue;
      }
      for (Task*& next : task.next) {
        if (next != nullptr && !next->needed) next = nullptr;
        task.propagates = task.propagates || next != nullptr;
      }
      task.needed = task.propagates || everything_ || !task.targets.empty();
      path.pop_back();
    }
  }

  static void deliver(Task& task, uint32_t output, Tensor gradient) {
    task.grads.resize(task.node->outputs.size());
    if (gradient.defined()) {
      add_into(task.grads[output], conform(std::move(gradient), task.node->outputs[output]));
    }
  }

  [[gnu::cold]] static void begin_profile(ProfileScope& profile, const Task& task) {
    profile.begin(Activity::Backward, task.node->name, " (backward)", shapes_of(task.grads));
  }

  static void run_hooks(Task& task) {
    // A copy, since a hook may add or remove hooks.
    const std::vector<Observers::Hook> hooks = task.node->observers->hooks;
    for (const Observers::Hook& hook : hooks) {
      Tensor& grad = task.grads[hook.output];
      if (!grad.defined()) continue;
      Tensor replacement = (*hook.function)(grad);
      if (!replacement.defined()) continue;
      TENON_CHECK(replacement.sizes() == grad.sizes() && replacement.dtype() == grad.dtype() &&
                      replacement.device() == grad.device(),
                  "a hook must keep the dtype, shape and device of a gradient, but was given {} {} on {} and "
                  "returned {} {} on {}",
                  grad.dtype(), grad.sizes(), grad.device(), replacement.dtype(), replacement.sizes(),
                  replacement.device());
      grad = std::move(replacement);
    }
  }

  // Gives the node's gradients to the caller and to the grad() of its tensors.
  void hand_over(Task& task) {
    if (goal_ == Goal::Return) {
      for (const size_t target : task.targets) results_[target] = task.grads[targets_[target].output];
    }
    const bool is_leaf = task.node->is_leaf();
    if (!task.node->observers || (is_leaf && goal_ == Goal::Return)) return;
    for (const Observers::Sink& entry : task.node->observers->sinks) {
      Tensor& grad = task.grads[entry.output];
      if (active_capture != nullptr) StepWatcher::before_accumulating(entry.sink);
      // A second handle keeps the sink from adopting a gradient that has further to go.
      if (grad.defined()) accumulate(*entry.sink, is_leaf ? std::exchange(grad, {}) : Tensor(grad));
    }
  }

  [[gnu::cold]] static void run_checking_for_nan(Task& task, BackwardPass& pass) {
    const InsideOperator inside;
    TENON_CHECK(
        std::ranges::none_of(task.grads, has_nan),
        "the gradient of this operator's result holds a NaN, which came from the caller or from a hook");
    task.node->backward(pass);
    for (size_t i = 0; i < pass.inputs_.size(); ++i) {
      const Tensor& gradient = pass.inputs_[i].gradient;
      TENON_CHECK(!pass.needs(i) || !has_nan(gradient), "it made a NaN in the gradient of input {} ({})", i,
                  OutputInfo::of(gradient));
    }
  }

  void propagate(Task& task) {
    Node& node = *task.node;
    BackwardPass pass(task, node, task.grads);
    pass.inputs_.resize(task.next.size());
    for (size_t i = 0; i < task.next.size(); ++i) pass.inputs_[i].needed = task.next[i] != nullptr;
    const bool flows = node.runs_without_gradient ||
                       std::any_of(task.grads.begin(), task.grads.end(), std::mem_fn(&Tensor::defined));
    if (flows) looking_for_nan ? run_checking_for_nan(task, pass) : node.backward(pass);
    // Dropping these first lets a gradient that passed straight through be added to in place.
    task.grads.clear();
    if (!retain_graph_) node.release_saved();
    for (const SavedTensor& saved : node.saved) {
      if (saved.packed) saved.packed->after_use();
    }
    for (size_t i = 0; i < task.next.size(); ++i) {
      Task* next = task.next[i];
      if (next == nullptr) continue;
      TENON_CHECK(!flows || pass.inputs_[i].given,
                  "the operator's gradient rule set no gradient for input {}, which needs one", i);
      deliver(*next, node.inputs[i].output, std::move(pass.inputs_[i].gradient));
      if (--next->waiting == 0) ready_.push(next);
    }
  }

  Goal goal_;
  bool everything_;
  bool retain_graph_;
  std::vector<Tensor> results_;
  std::vector<Edge> roots_;  // these keep the graph alive
  std::vector<Edge> targets_;
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<Node*, Task> tasks_{&arena_};
  std::priority_queue<Task*, std::vector<Task*>, RunsLater> ready_;
};

namespace {

std::vector<Tensor> starting_gradients(TensorList outputs, TensorList given) {
  TENON_CHECK(!outputs.empty(), "there are no outputs to differentiate");
  TENON_CHECK(given.empty() || given.size() == outputs.size(),
              "expected one gradient for each output, but {} gradients were given for {} outputs",
              given.size(), outputs.size());
  std::vector<Tensor> gradients;
  gradients.reserve(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    gradients.push_back(starting_gradient(outputs[i], given.empty() ? Tensor() : given[i]));
  }
  return gradients;
}

}  // namespace

SmallVector<Tensor, 3> run_backward_function(Node& node, const Tensor& gradient) {
  return Engine::run_alone(node, gradient);
}

void backward_with_progress(const Tensor& loss, bool retain_graph,
                            const std::function<void(const Node&)>& after_node) {
  const AutoGradMode mode(false);
  Engine engine(Engine::Goal::Accumulate, {}, retain_graph);
  engine.plan(loss);
  engine.run(starting_gradients(loss, {}), after_node);
}

}  // namespace detail

Tensor BackwardPass::running_sum(size_t input) {
  TENON_CHECK(
      needs(input),
      "the gradient rule asked for the running sum of input {}, which needs no gradient; check needs() first",
      input);
  inputs_[input].given = true;
  return detail::running_sum_of_input(task_, input);
}

void autograd::backward(const variable_list& tensors, const variable_list& grad_tensors,
                        std::optional<bool> retain_graph, bool create_graph,
                        const variable_list& inputs) try {
  const AutoGradMode mode(create_graph);
  detail::Engine engine(detail::Engine::Goal::Accumulate, inputs, retain_graph.value_or(create_graph));
  engine.plan(tensors);
  engine.run(detail::starting_gradients(tensors, grad_tensors));
} catch (...) {
  detail::rethrow_in("backward");
}

autograd::variable_list autograd::grad(const variable_list& outputs, const variable_list& inputs,
                                       const variable_list& grad_outputs, std::optional<bool> retain_graph,
                                       bool create_graph, bool allow_unused) try {
  TENON_CHECK(!inputs.empty(), "the list of inputs is empty; pass the tensors whose gradients you want");
  const auto check_used = [&](bool used, size_t input) {
    TENON_CHECK(used || allow_unused,
                "no output depends on input {}; pass allow_unused = true if that is intended", input);
  };
  const AutoGradMode mode(create_graph);
  detail::Engine engine(detail::Engine::Goal::Return, inputs, retain_graph.value_or(create_graph));
  engine.plan(outputs);
  for (size_t i = 0; i < inputs.size(); ++i) check_used(engine.reaches(i), i);
  variable_list gradients = engine.run(detail::starting_gradients(outputs, grad_outputs));
  for (size_t i = 0; i < inputs.size(); ++i) check_used(gradients[i].defined(), i);
  return gradients;
} catch (...) {
  detail::rethrow_in("autograd::grad");
}

}  // namespace tenon
