// The functions of cuDNN that Tenon calls, for channels-last tensors, with the checks that its manual lists.
// Of its three algorithms the first is not deterministic and gives NaN, and the second wants a terabyte. The
// third is the one to choose; it has no weight gradient for dilated filters, and refuses a stride of 3 only
// when it is run.

#include "cudnn_api.h"

#include <vector>

#include "convolution_launchers.h"
#include "device.cuh"
#include "emulator.h"
#include "signatures.h"

#if __has_include(<cudnn.h>)
#include <cudnn.h>
#endif

namespace tenon::cuda::cudnn {
namespace {

using convolution::Pass;

constexpr int kBadParameter = 2000;

#if CUDNN_MAJOR == 9
static_assert(kSuccess == CUDNN_STATUS_SUCCESS && kNotSupported == CUDNN_STATUS_NOT_SUPPORTED &&
              is_unsupported(CUDNN_STATUS_NOT_SUPPORTED_SHAPE) && kFloatData == CUDNN_DATA_FLOAT &&
              kDoubleData == CUDNN_DATA_DOUBLE && kHalfData == CUDNN_DATA_HALF &&
              kBFloat16Data == CUDNN_DATA_BFLOAT16 && kNhwc == CUDNN_TENSOR_NHWC &&
              kCrossCorrelation == CUDNN_CROSS_CORRELATION && kDeterministic == CUDNN_DETERMINISTIC &&
              kDefaultMath == CUDNN_DEFAULT_MATH && kTensorOpMath == CUDNN_TENSOR_OP_MATH &&
              kFmaMath == CUDNN_FMA_MATH);

template <class Theirs>
constexpr bool kIsCandidate =
    sizeof(Theirs) == sizeof(Candidate) && offsetof(Theirs, algo) == offsetof(Candidate, algorithm) &&
    offsetof(Theirs, status) == offsetof(Candidate, status) &&
    offsetof(Theirs, determinism) == offsetof(Candidate, determinism);
static_assert(kIsCandidate<cudnnConvolutionFwdAlgoPerf_t> &&
              kIsCandidate<cudnnConvolutionBwdDataAlgoPerf_t> &&
              kIsCandidate<cudnnConvolutionBwdFilterAlgoPerf_t>);

#define TENON_CHECK_SIGNATURE(theirs, Type, ours) \
  static_assert(emulator::kCalledAlike<decltype(theirs), Type>);
#else
#define TENON_CHECK_SIGNATURE(theirs, Type, ours)
#endif

struct Handle {
  cudaStream_t stream = nullptr;
};

struct Shape {
  bool is_filter = false;
  int type = -1;
  int64_t count = 0;
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;

  int64_t size() const { return count * channels * height * width; }
  int64_t offset(int64_t n, int64_t row, int64_t column) const {
    return ((n * height + row) * width + column) * channels;
  }
  Dtype dtype() const {
    if (type == kHalfData) return kFloat16;
    if (type == kBFloat16Data) return kBFloat16;
    return type == kFloatData ? kFloat32 : kFloat64;
  }
};

struct Slide {
  int padding = 0;
  int stride = 1;
  int dilation = 1;

  int64_t input_of(int64_t output, int64_t tap) const { return output * stride - padding + tap * dilation; }
  int64_t outputs(int64_t inputs, int64_t taps) const {
    return (inputs + padding - input_of(0, taps - 1) - 1) / stride + 1;
  }
};

struct Window {
  Slide rows;
  Slide columns;
  int compute_type = -1;
  int groups = 1;
  int math = kDefaultMath;
};

// Where a pass has the input, the weight and the output among its two factors and its result.
constexpr std::array<size_t, 3> roles_in(Pass pass) {
  if (pass == Pass::Forward) return {0, 1, 2};
  return pass == Pass::InputGrad ? std::array<size_t, 3>{2, 0, 1} : std::array<size_t, 3>{0, 2, 1};
}

struct Problem {
  Problem(Pass pass, void* a, void* b, void* descriptor, void* result)
      : pass(pass),
        shapes{*static_cast<Shape*>(a), *static_cast<Shape*>(b), *static_cast<Shape*>(result)},
        x(shapes[roles_in(pass)[0]]),
        w(shapes[roles_in(pass)[1]]),
        y(shapes[roles_in(pass)[2]]),
        window(*static_cast<Window*>(descriptor)) {}

  int status(int algorithm) const {
    if (x.is_filter || !w.is_filter || y.is_filter || x.type != w.type || x.type != y.type ||
        x.count != y.count || x.channels != w.channels * window.groups || y.channels != w.count ||
        w.count % window.groups != 0 || y.height != window.rows.outputs(x.height, w.height) ||
        y.width != window.columns.outputs(x.width, w.width) ||
        window.compute_type != (x.type == kDoubleData ? kDoubleData : kFloatData))
      return kBadParameter;
    const bool dilated = window.rows.dilation > 1 || window.columns.dilation > 1;
    return algorithm == 2 && pass == Pass::WeightGrad && dilated ? kNotSupported : kSuccess;
  }

  size_t workspace_bytes(int algorithm) const { return algorithm == 1 ? size_t{1} << 40 : w.size(); }

  // Calls `body({input, weight, output})` with the offsets of each term.
  template <class Body>
  void for_each_term(const Body& body) const {
    for (int64_t out = 0; out < y.size(); ++out) {
      const int64_t filter = out % y.channels;
      const int64_t pixel = out / y.channels;
      for (int64_t tap = 0; tap < w.height * w.width; ++tap) {
        const int64_t row = window.rows.input_of(pixel / y.width % y.height, tap / w.width);
        const int64_t column = window.columns.input_of(pixel % y.width, tap % w.width);
        if (row < 0 || row >= x.height || column < 0 || column >= x.width) continue;
        const int64_t in = x.offset(pixel / y.width / y.height, row, column) +
                           filter / (w.count / window.groups) * w.channels;
        for (int64_t c = 0; c < w.channels; ++c) body({in + c, w.offset(filter, 0, tap) + c, out});
      }
    }
  }

  Pass pass;
  std::array<Shape, 3> shapes;
  Shape x;
  Shape w;
  Shape y;
  Window window;
};

template <Pass kPass>
int list_algorithms(void* /*handle*/, void* a, void* b, void* window, void* result, int capacity, int* count,
                    Candidate* best_first) {
  const Problem problem(kPass, a, b, window, result);
  *count = std::min(capacity, 3);
  for (int i = 0; i < *count; ++i) {
    best_first[i] = {
        i, problem.status(i), 0, problem.workspace_bytes(i), i > 0 ? kDeterministic : 0, kDefaultMath, {}};
  }
  return problem.status(0);
}

template <Pass kPass>
int workspace_size(void* /*handle*/, void* a, void* b, void* window, void* result, int algorithm,
                   size_t* size_bytes) {
  const Problem problem(kPass, a, b, window, result);
  *size_bytes = problem.workspace_bytes(algorithm);
  return problem.status(algorithm);
}

template <Pass kPass>
int convolve(void* handle, const void* alpha, void* a, const void* a_data, void* b, const void* b_data,
             void* window, int algorithm, void* workspace, size_t workspace_bytes, const void* beta,
             void* result, void* result_data) {
  const Problem problem(kPass, a, b, window, result);
  const Dtype dtype = problem.x.dtype();
  const std::array<Array, 3> arrays = {
      {{const_cast<void*>(a_data), dtype}, {const_cast<void*>(b_data), dtype}, {result_data, dtype}}};
  cudaStream_t stream = static_cast<Handle*>(handle)->stream;
  if (problem.status(algorithm) != kSuccess) return problem.status(algorithm);
  if (problem.window.rows.stride == 3) return kNotSupported;
  if (!emulator::is_current(stream) || workspace_bytes < problem.workspace_bytes(algorithm) ||
      !emulator::is_device_memory(workspace, workspace_bytes))
    return kBadParameter;
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (reinterpret_cast<uintptr_t>(arrays[i].data) % 16 != 0 ||
        !emulator::is_device_memory(arrays[i].data, problem.shapes[i].size() * element_size(dtype)))
      return kBadParameter;
  }
  const auto number = [&](const void* host) {
    return dtype == kFloat64 ? *static_cast<const double*>(host) : *static_cast<const float*>(host);
  };
  emulator::queue(stream, [=, alpha = number(alpha), beta = number(beta)] {
    const auto factor = [&](size_t which, int64_t offset) -> double {
      if (dtype != kFloat32 || problem.window.math == kFmaMath) return load<double>(arrays[which], offset);
      return emulator::rounded_to_tf32(load<float>(arrays[which], offset));
    };
    std::vector<double> sums(problem.shapes[2].size(), algorithm == 0 ? NAN : 0);
    problem.for_each_term([&](const std::array<int64_t, 3>& by_role) {
      std::array<int64_t, 3> at = {};
      for (size_t i = 0; i < at.size(); ++i) at[roles_in(kPass)[i]] = by_role[i];
      sums[at[2]] += factor(0, at[0]) * factor(1, at[1]);
    });
    for (int64_t i = 0; i < std::ssize(sums); ++i)
      store(arrays[2], i, alpha * sums[i] + (beta == 0 ? 0 : beta * load<double>(arrays[2], i)));
  });
  return kSuccess;
}

template <class T>
int create(void** object) {
  *object = new T;
  return kSuccess;
}

template <class T>
int destroy(void* object) {
  delete static_cast<T*>(object);
  return kSuccess;
}

int set_stream(void* handle, cudaStream_t stream) {
  static_cast<Handle*>(handle)->stream = stream;
  return kSuccess;
}

template <bool kFilter>
int set_shape(void* descriptor, int first_option, int second_option, int n, int c, int h, int w) {
  *static_cast<Shape*>(descriptor) = {kFilter, kFilter ? first_option : second_option, n, c, h, w};
  return (kFilter ? second_option : first_option) == kNhwc && std::min({n, c, h, w}) > 0 ? kSuccess
                                                                                         : kBadParameter;
}

int set_window(void* window, int row_padding, int column_padding, int row_stride, int column_stride,
               int row_dilation, int column_dilation, int mode, int compute_type) {
  *static_cast<Window*>(window) = {{row_padding, row_stride, row_dilation},
                                   {column_padding, column_stride, column_dilation},
                                   compute_type};
  return mode == kCrossCorrelation ? kSuccess : kBadParameter;
}

template <int Window::* kOption>
int set_option(void* window, int value) {
  static_cast<Window*>(window)->*kOption = value;
  return kSuccess;
}

const char* error_text(int status) {
  return status == kBadParameter ? "CUDNN_STATUS_BAD_PARAM" : "CUDNN_STATUS_NOT_SUPPORTED";
}

}  // namespace
}  // namespace tenon::cuda::cudnn

// clang-format off
#define TENON_FOR_EACH_FUNCTION_OF(X, Name, pass)                          \
  X(cudnnGetConvolution##Name##Algorithm_v7, ListAlgorithms, list_algorithms<pass>) \
  X(cudnnGetConvolution##Name##WorkspaceSize, WorkspaceSize, workspace_size<pass>)  \
  X(cudnnConvolution##Name, Convolve, convolve<pass>)
#define TENON_FOR_EACH_FUNCTION(X)                                         \
  X(cudnnCreate, Create, create<Handle>)                                   \
  X(cudnnSetStream, SetStream, set_stream)                                 \
  X(cudnnGetErrorString, ErrorText, error_text)                            \
  X(cudnnCreateTensorDescriptor, Create, create<Shape>)                    \
  X(cudnnCreateFilterDescriptor, Create, create<Shape>)                    \
  X(cudnnCreateConvolutionDescriptor, Create, create<Window>)              \
  X(cudnnDestroyTensorDescriptor, Destroy, destroy<Shape>)                 \
  X(cudnnDestroyFilterDescriptor, Destroy, destroy<Shape>)                 \
  X(cudnnDestroyConvolutionDescriptor, Destroy, destroy<Window>)           \
  X(cudnnSetTensor4dDescriptor, SetShape, set_shape<false>)                \
  X(cudnnSetFilter4dDescriptor, SetShape, set_shape<true>)                 \
  X(cudnnSetConvolution2dDescriptor, SetWindow, set_window)                \
  X(cudnnSetConvolutionGroupCount, SetOption, set_option<&Window::groups>) \
  X(cudnnSetConvolutionMathType, SetOption, set_option<&Window::math>)     \
  TENON_FOR_EACH_FUNCTION_OF(X, Forward, Pass::Forward)                    \
  TENON_FOR_EACH_FUNCTION_OF(X, BackwardData, Pass::InputGrad)             \
  TENON_FOR_EACH_FUNCTION_OF(X, BackwardFilter, Pass::WeightGrad)
// clang-format on

void* tenon::cuda::cudnn_function(const char* name) {
  using namespace cudnn;
  TENON_FOR_EACH_FUNCTION(TENON_CHECK_SIGNATURE)
#define TENON_ENTRY(theirs, Type, ours) {#theirs, reinterpret_cast<void*>(static_cast<Type*>(ours))},
  static const std::map<std::string, void*> kFunctions = {TENON_FOR_EACH_FUNCTION(TENON_ENTRY)};
  return kFunctions.at(name);
}
