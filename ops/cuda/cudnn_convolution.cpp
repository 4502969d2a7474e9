// Convolution through cuDNN. Its heuristics rank the algorithms and nothing is timed, so runs repeat.

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "convolution.h"
#include "cudnn_api.h"

namespace tenon::cuda::convolution {
namespace {

// An algorithm that wants more is passed over. The free memory must not decide, or runs would differ.
constexpr size_t kMostWorkspaceBytes = size_t{1} << 30;

template <class Function>
Function* loaded(const std::string& name) {
  return reinterpret_cast<Function*>(cudnn_function(("cudnn" + name).c_str()));
}

void check_cudnn(int status, const char* doing) {
  TENON_CHECK(status == cudnn::kSuccess, "cuDNN failed while {}: {}", doing,
              loaded<cudnn::ErrorText>("GetErrorString")(status));
}

struct PassFunctions {
  explicit PassFunctions(const std::string& name)
      : list_algorithms(loaded<cudnn::ListAlgorithms>("GetConvolution" + name + "Algorithm_v7")),
        workspace_size(loaded<cudnn::WorkspaceSize>("GetConvolution" + name + "WorkspaceSize")),
        convolve(loaded<cudnn::Convolve>("Convolution" + name)) {}

  cudnn::ListAlgorithms* list_algorithms;
  cudnn::WorkspaceSize* workspace_size;
  cudnn::Convolve* convolve;
};

const PassFunctions& functions_of(Pass pass) {
  static const std::array kByPass = {PassFunctions("Forward"), PassFunctions("BackwardData"),
                                     PassFunctions("BackwardFilter")};
  return kByPass[static_cast<size_t>(pass)];
}

// The two factors and the result, in cuDNN's order.
template <class T>
std::array<T, 3> in_order_of(Pass pass, T input, T weight, T output) {
  if (pass == Pass::Forward) return {input, weight, output};
  return pass == Pass::InputGrad ? std::array{weight, output, input} : std::array{input, output, weight};
}

int type_of(Dtype dtype) {
  if (dtype == kFloat16) return cudnn::kHalfData;
  if (dtype == kBFloat16) return cudnn::kBFloat16Data;
  return dtype == kFloat32 ? cudnn::kFloatData : cudnn::kDoubleData;
}

int math_for(Dtype dtype) {
  if (element_size(dtype) == 2) return cudnn::kTensorOpMath;
  return dtype == kFloat32 && !allows_tf32() ? cudnn::kFmaMath : cudnn::kDefaultMath;
}

using Descriptor = std::unique_ptr<void, cudnn::Destroy*>;

Descriptor make_descriptor(const std::string& kind) {
  auto* const destroy = loaded<cudnn::Destroy>("Destroy" + kind + "Descriptor");
  void* descriptor = nullptr;
  check_cudnn(loaded<cudnn::Create>("Create" + kind + "Descriptor")(&descriptor), "making a descriptor");
  return {descriptor, destroy};
}

// Sizes and windows are known to fit.
int narrow(int64_t value) { return static_cast<int>(value); }

Descriptor describe(const std::string& kind, int first_option, int second_option, IntArrayRef sizes) {
  Descriptor descriptor = make_descriptor(kind);
  check_cudnn(loaded<cudnn::SetShape>("Set" + kind + "4dDescriptor")(
                  descriptor.get(), first_option, second_option, narrow(sizes[0]), narrow(sizes[1]),
                  narrow(sizes[2]), narrow(sizes[3])),
              "describing a tensor");
  return descriptor;
}

Descriptor describe_window(const Call& call, int math) {
  const WindowAxis& rows = call.window.rows;
  const WindowAxis& columns = call.window.columns;
  Descriptor window = make_descriptor("Convolution");
  const char* const doing = "describing a convolution";
  check_cudnn(loaded<cudnn::SetWindow>("SetConvolution2dDescriptor")(
                  window.get(), narrow(rows.padding), narrow(columns.padding), narrow(rows.stride),
                  narrow(columns.stride), narrow(rows.dilation), narrow(columns.dilation),
                  cudnn::kCrossCorrelation, type_of(detail::widened(call.input.dtype()))),
              doing);
  check_cudnn(loaded<cudnn::SetOption>("SetConvolutionGroupCount")(window.get(), narrow(call.groups)), doing);
  check_cudnn(loaded<cudnn::SetOption>("SetConvolutionMathType")(window.get(), math), doing);
  return window;
}

// All that depends on a call's shapes and options alone.
class Plan {
 public:
  Plan(void* handle, const Call& call, int math)
      : handle_(handle),
        functions_(functions_of(call.pass)),
        input_(describe("Tensor", cudnn::kNhwc, type_of(call.input.dtype()), call.input.sizes())),
        weight_(describe("Filter", type_of(call.input.dtype()), cudnn::kNhwc, call.weight.sizes())),
        output_(describe("Tensor", cudnn::kNhwc, type_of(call.input.dtype()), call.output.sizes())),
        window_(describe_window(call, math)),
        operands_(in_order_of(call.pass, input_.get(), weight_.get(), output_.get())),
        algorithm_(choose_algorithm()) {}

  bool run(const Call& call) const {
    if (!algorithm_) return false;
    const auto [a, b, result] = operands_;
    const auto [a_data, b_data, result_data] = in_order_of(
        call.pass, array_of(call.input).data, array_of(call.weight).data, array_of(call.output).data);
    const Tensor workspace =
        detail::allocate({static_cast<int64_t>(algorithm_->memory)}, kUInt8, call.input.device());
    const Dtype dtype = call.input.dtype();
    const int status = functions_.convolve(
        handle_, one_or_zero(true, dtype), a, a_data, b, b_data, window_.get(), algorithm_->algorithm,
        array_of(workspace).data, algorithm_->memory, one_or_zero(false, dtype), result, result_data);
    // An algorithm that was listed as fit may still be refused here.
    if (cudnn::is_unsupported(status)) return false;
    check_cudnn(status, "convolving");
    ++counters.launches;
    return true;
  }

 private:
  std::optional<cudnn::Candidate> choose_algorithm() const {
    const auto [a, b, result] = operands_;
    std::vector<cudnn::Candidate> candidates(32);
    int count = 0;
    const int status = functions_.list_algorithms(handle_, a, b, window_.get(), result,
                                                  narrow(std::ssize(candidates)), &count, candidates.data());
    if (cudnn::is_unsupported(status)) return std::nullopt;
    check_cudnn(status, "listing algorithms");
    candidates.resize(count);
    // A candidate may have been ranked with another kind of math than ours, so its needs are asked again.
    for (cudnn::Candidate& candidate : candidates) {
      if (candidate.status == cudnn::kSuccess && candidate.determinism == cudnn::kDeterministic &&
          functions_.workspace_size(handle_, a, b, window_.get(), result, candidate.algorithm,
                                    &candidate.memory) == cudnn::kSuccess &&
          candidate.memory <= kMostWorkspaceBytes)
        return candidate;
    }
    return std::nullopt;
  }

  void* handle_;
  const PassFunctions& functions_;
  Descriptor input_;
  Descriptor weight_;
  Descriptor output_;
  Descriptor window_;
  std::array<void*, 3> operands_;
  std::optional<cudnn::Candidate> algorithm_;
};

// One GPU's handle, which serves one thread at a time, and its plans.
class Library {
 public:
  bool run(const Call& call) {
    const std::lock_guard lock(mutex_);
    if (!handle_) handle_ = make_handle();
    const int math = math_for(call.input.dtype());
    std::vector<int64_t> key = {static_cast<int64_t>(call.pass), type_of(call.input.dtype()), math};
    for (const Tensor& t : {call.input, call.weight})
      key.insert(key.end(), t.sizes().begin(), t.sizes().end());
    for (const WindowAxis& axis : {call.window.rows, call.window.columns})
      key.insert(key.end(), {axis.stride, axis.padding, axis.dilation});
    // Images of ever new sizes must not fill the host's memory.
    if (plans_.size() > 4096) plans_.clear();
    return plans_.try_emplace(key, handle_, call, math).first->second.run(call);
  }

 private:
  static void* make_handle() {
    void* handle = nullptr;
    check_cudnn(loaded<cudnn::Create>("Create")(&handle), "starting");
    check_cudnn(loaded<cudnn::SetStream>("SetStream")(handle, stream()), "starting");
    return handle;
  }

  std::mutex mutex_;
  void* handle_ = nullptr;
  std::map<std::vector<int64_t>, Plan> plans_;
};

}  // namespace

bool run_in_cudnn(const Call& call) {
  // It counts elements in 32 bits, and its algorithms are chosen for aligned tensors.
  for (const Tensor& tensor : {call.input, call.weight, call.output}) {
    if (tensor.numel() > INT32_MAX || !starts_aligned(tensor.data_ptr())) return false;
  }
  static auto* const by_device = new std::array<Library, kMaxDevices>;
  return by_device->at(current_device()).run(call);
}

}  // namespace tenon::cuda::convolution
