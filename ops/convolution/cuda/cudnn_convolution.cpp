// Convolution through cuDNN. Its heuristics rank the engines and nothing is timed, so runs repeat.

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <optional>

#include "convolution.h"
#include "core/src/device/capture.h"
#include "cudnn_descriptor.h"

namespace tenon::cuda::convolution {
namespace {

using namespace cudnn;

// An engine that wants more is passed over. The free memory must not decide, or runs would differ.
constexpr int64_t kMostWorkspaceBytes = int64_t{1} << 30;

int type_of(Dtype dtype) {
  if (dtype == kFloat32) return kFloatData;
  return dtype == kFloat16 ? kHalfData : kBFloat16Data;
}

// A tensor's id is the attribute that names it.
Descriptor describe(const Tensor& images, PassAttribute id) {
  const int64_t channels = images.size(1);
  const int64_t row = images.size(3) * channels;
  return Descriptor(kTensor)
      .set(kTensorType, kDataType, {type_of(images.dtype())})
      .set(kTensorSizes, {images.size(0), channels, images.size(2), images.size(3)})
      .set(kTensorStrides, {images.size(2) * row, 1, row, channels})
      .set(kTensorId, {id})
      .set(kTensorAlignment, {16});
}

Descriptor describe(const Window& window) {
  const auto& [rows, columns] = std::tie(window.rows, window.columns);
  return Descriptor(kWindow)
      .set(kWindowSumType, kDataType, {kFloatData})
      .set(kWindowMode, kConvolutionModeType, {kCrossCorrelation})
      .set(kWindowRank, {2})
      .set(kWindowPaddingBefore, {rows.padding, columns.padding})
      .set(kWindowPaddingAfter, {rows.padding, columns.padding})
      .set(kWindowDilations, {rows.dilation, columns.dilation})
      .set(kWindowStrides, {rows.stride, columns.stride});
}

// cuDNN infers the groups from the channels of the input and of the weight.
std::optional<Descriptor> graph_of(void* handle, const Call& call, bool accumulates) {
  const auto pass = static_cast<size_t>(call.pass);
  const int first = std::array{kForwardFirst, kInputGradFirst, kWeightGradFirst}[pass];
  Descriptor operation(std::array{kForward, kInputGrad, kWeightGrad}[pass]);
  for (const auto& [attribute, part] :
       {std::pair(WindowOfPass, describe(call.window)), std::pair(Weight, describe(call.weight, Weight)),
        std::pair(Input, describe(call.input, Input)), std::pair(Output, describe(call.output, Output))}) {
    if (!part.finalise()) return std::nullopt;
    operation.set(first + attribute, part);
  }
  operation.set(first + Alpha, kFloatType, {1.0F}).set(first + Beta, kFloatType, {accumulates ? 1.0F : 0.0F});
  if (!operation.finalise()) return std::nullopt;
  const Descriptor graph =
      Descriptor(kGraph).set(kGraphOperations, operation).set(kGraphHandle, kHandleType, {handle});
  return graph.finalise() ? std::optional(graph) : std::nullopt;
}

bool is_acceptable(const Descriptor& configuration, const Call& call) {
  const Descriptor engine = configuration.read_parts(kConfigurationEngine, kEngine, 1).at(0);
  const std::vector<int> notes = engine.read(kEngineNotes, kNoteType, std::vector<int>(10));
  const auto has = [&](int note) { return std::ranges::count(notes, note) > 0; };
  if (has(kIsNondeterministic) || has(kRoundsInputs) || has(kRoundsPartialSums)) return false;
  // A transform would spread one pixel's NaN, or the rounding of a large one, beyond the outputs that read
  // it.
  if (has(kUsesFft) || has(kUsesWinograd)) return false;
  if (call.input.dtype() == kFloat32) return allows_tf32() || !has(kUsesTensorCores);
  // For some 16-bit shapes, the heuristics prefer an engine without tensor cores that is five times slower.
  return has(kUsesTensorCores) || call.is_depthwise();
}

// All that depends on a call's shapes and options alone.
struct Plan {
  Descriptor descriptor;
  int64_t workspace_bytes;
  Descriptor heuristics;  // it keeps the graph alive
};

std::optional<Plan> plan_for(void* handle, const Call& call, bool accumulates) {
  const std::optional<Descriptor> graph = graph_of(handle, call, accumulates);
  if (!graph) return std::nullopt;
  const Descriptor heuristics = Descriptor(kHeuristics)
                                    .set(kHeuristicsGraph, *graph)
                                    .set(kHeuristicsMode, kHeuristicsModeType, {kQuickHeuristics});
  if (!heuristics.finalise()) return std::nullopt;
  for (const Descriptor& configuration : heuristics.read_parts(kHeuristicsResults, kConfiguration, 32)) {
    if (!is_acceptable(configuration, call)) continue;
    const Descriptor plan =
        Descriptor(kPlan).set(kPlanHandle, kHandleType, {handle}).set(kPlanConfiguration, configuration);
    if (!plan.finalise()) continue;
    const int64_t workspace_bytes = plan.read(kPlanWorkspaceBytes, kInt64Type, std::vector<int64_t>(1)).at(0);
    if (workspace_bytes <= kMostWorkspaceBytes) return Plan{plan, workspace_bytes, heuristics};
  }
  return std::nullopt;
}

bool execute(void* handle, const Plan& plan, const Call& call) {
  const Tensor workspace = detail::allocate({plan.workspace_bytes}, kUInt8, call.input.device());
  Descriptor arguments(kArguments);
  arguments.set(kArgumentIds, {Weight, Input, Output})
      .set(kArgumentAddresses, kPointerType,
           {array_of(call.weight).data, array_of(call.input).data, array_of(call.output).data})
      .set(kArgumentWorkspace, kPointerType, {array_of(workspace).data});
  if (!arguments.finalise()) return false;
  const int status = TENON_CUDNN(BackendExecute)(handle, plan.descriptor.get(), arguments.get());
  // A plan that was accepted may still be refused here.
  if (is_unsupported(status)) return false;
  check_status(status, "convolving");
  ++counters.launches;
  return true;
}

// One GPU's handle, which serves one thread at a time, and its plans.
class Library {
 public:
  bool run(const Call& call, bool accumulates) {
    const std::lock_guard lock(mutex_);
    if (!handle_) handle_ = make_handle();
    std::vector<int64_t> key = {static_cast<int64_t>(call.pass), type_of(call.input.dtype()), allows_tf32(),
                                accumulates};
    for (const Tensor& t : {call.input, call.weight})
      key.insert(key.end(), t.sizes().begin(), t.sizes().end());
    for (const WindowAxis& axis : {call.window.rows, call.window.columns})
      key.insert(key.end(), {axis.stride, axis.padding, axis.dilation});
    // Images of ever new sizes must not fill the host's memory.
    if (plans_.size() > 4096) plans_.clear();
    auto found = plans_.find(key);
    if (found == plans_.end()) found = plans_.emplace(key, plan_for(handle_, call, accumulates)).first;
    const std::optional<Plan>& plan = found->second;
    if (plan && detail::active_capture != nullptr) captured_.emplace(plan->descriptor.get(), *plan);
    return plan && execute(handle_, *plan, call);
  }

 private:
  static void* make_handle() {
    void* handle = nullptr;
    check_status(TENON_CUDNN(Create)(&handle), "starting");
    check_status(TENON_CUDNN(SetStream)(handle, stream()), "starting");
    return handle;
  }

  std::mutex mutex_;
  void* handle_ = nullptr;
  std::map<std::vector<int64_t>, std::optional<Plan>> plans_;
  // A graph replays their kernels, which a plan may own.
  std::map<void*, Plan> captured_;
};

}  // namespace

bool run_in_cudnn(const Call& call, bool accumulates) {
  // Many of its engines count elements in 32 bits, and its plans are made for aligned tensors.
  for (const Tensor& tensor : {call.input, call.weight, call.output}) {
    if (tensor.numel() > INT32_MAX || !starts_aligned(tensor.data_ptr())) return false;
  }
  static auto* const by_device = new std::array<Library, kMaxDevices>;
  return by_device->at(current_device()).run(call, accumulates);
}

}  // namespace tenon::cuda::convolution
