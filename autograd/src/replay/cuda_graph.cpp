// When a step is run, captured or replayed. See Note [Capture].

#include "tenon/cuda_graph.h"

#include "autograd/src/call/anomaly.h"
#include "core/src/profiler/profile_log.h"
#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"
#include "step_watcher.h"
#include "tenon/autocast.h"
#include "tenon/backend.h"
#include "tenon/grad_mode.h"

namespace tenon {
namespace detail {
namespace {

// All of a call that decides which kernels it launches, as far as that can be known.
struct CallKind {
  std::vector<OutputInfo> inputs;
  std::vector<std::vector<int64_t>> strides;
  bool grad_enabled = GradMode::is_enabled();
  Dtype autocast = autocast_dtype();

  CallKind(TensorList tensors, Device device) {
    for (const Tensor& input : tensors) {
      TENON_CHECK(input.defined(), "input {} is an undefined tensor", inputs.size());
      TENON_CHECK(!grad_enabled || !input.requires_grad(),
                  "input {} requires grad, but no gradient leaves a graph, since autograd does not track "
                  "replays; detach() the input",
                  inputs.size());
      inputs.push_back({input.sizes(), input.dtype(), device});
      strides.push_back(IntArrayRef(dense_strides_like(input)).vec());
    }
  }
  bool operator==(const CallKind& other) const = default;

  std::vector<Tensor> allocate_inputs() const {
    std::vector<Tensor> tensors(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      tensors[i] = allocate_strided(inputs[i].sizes, strides[i], inputs[i].dtype, inputs[i].device);
    return tensors;
  }
};

void copy_each(TensorList destinations, TensorList sources) {
  for (size_t i = 0; i < sources.size(); ++i) {
    copy_elements(destinations[i], sources[i]);
    destinations[i].impl().storage->bump_version();
  }
}

std::vector<Tensor> transformed(std::vector<Tensor> tensors, Tensor (*function)(const Tensor&)) {
  for (Tensor& tensor : tensors) {
    if (tensor.defined()) tensor = function(tensor);
  }
  return tensors;
}

class CapturedStep {
 public:
  CapturedStep(CapturingBackend& backend, Device device, const CallKind& kind, const cuda::Graph::Step& step)
      : capture_(device), inputs_(kind.allocate_inputs()) {
    StepWatcher watcher(capture_);
    graph_ = backend.capture(device, [&] {
      const std::vector<Tensor> results = step(transformed(inputs_, alias));
      for (const Tensor& result : results) {
        TENON_CHECK(!result.defined() || result.device() == device,
                    "the step returned a tensor on {}, but a replay computes only tensors on {}; move the "
                    "result after the graph has run",
                    result.device(), device);
        TENON_CHECK(!result.requires_grad() || watcher.has_seen_gradients(),
                    "a result requires grad, but no gradient leaves a graph, since autograd does not track "
                    "replays; call backward() in the step, or use a NoGradGuard");
      }
      results_ = transformed(results, alias);
    });
    watcher.finish();
  }

  std::vector<Tensor> replay(TensorList inputs) {
    copy_each(inputs_, inputs);
    capture_.prepare_replay();
    graph_->launch();
    return transformed(results_, copy_of);
  }

 private:
  Capture capture_;
  std::vector<Tensor> inputs_;
  std::unique_ptr<DeviceGraph> graph_;
  std::vector<Tensor> results_;
};

// A profiler, a hook on saved tensors or an enclosing capture has to see each operator.
bool is_observed() {
  return active_profile != nullptr || looking_for_nan || innermost_watcher != nullptr ||
         active_capture != nullptr;
}

}  // namespace
}  // namespace detail

struct cuda::Graph::State {
  Device device;
  Step step;
  /// That of the captured call or, before the capture, of the last call that succeeded.
  std::optional<detail::CallKind> kind = std::nullopt;
  std::unique_ptr<detail::CapturedStep> captured = nullptr;
};

cuda::Graph::Graph(Device device, Step step) try
    : state_(std::make_unique<State>(State{detail::resolve_device(device), std::move(step)})) {
  TENON_CHECK(state_->step, "the step to capture is an empty function");
} catch (...) {
  detail::rethrow_in("cuda::Graph");
}

cuda::Graph::Graph(Graph&& other) noexcept = default;
cuda::Graph& cuda::Graph::operator=(Graph&& other) noexcept = default;
cuda::Graph::~Graph() = default;

bool cuda::Graph::is_captured() const { return state_ && state_->captured; }

std::vector<Tensor> cuda::Graph::operator()(TensorList inputs) try {
  TENON_CHECK(state_, "this Graph has been moved from");
  auto& [device, step, last_kind, captured] = *state_;
  const detail::CallKind kind(inputs, device);
  auto* backend = dynamic_cast<detail::CapturingBackend*>(&detail::backend_of(device.type()));
  if (backend == nullptr || kind != last_kind || detail::is_observed()) {
    // A first run also sets up what must not be replayed: an optimizer's state, libraries, compiled kernels.
    const std::vector<Tensor> copies = kind.allocate_inputs();
    detail::copy_each(copies, inputs);
    std::vector<Tensor> results = detail::transformed(step(copies), detail::copy_of);
    if (!captured) last_kind = kind;
    return results;
  }
  if (captured) return captured->replay(inputs);
  auto fresh = std::make_unique<detail::CapturedStep>(*backend, device, kind, step);
  std::vector<Tensor> results = fresh->replay(inputs);
  captured = std::move(fresh);
  return results;
} catch (...) {
  detail::rethrow_in("cuda::Graph");
}

}  // namespace tenon
