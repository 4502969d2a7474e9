// The functions of cuDNN that Tenon calls, for convolutions of channels-last tensors.
//
// The heuristics first offer engines that Tenon must pass over: one for each unsound note, which gives NaN,
// and one that wants a terabyte. Then come one with tensor cores and one without. Those have no plan for the
// weight gradient of dilated filters, and refuse a stride of 3 only when they are run.

#include "ops/cuda_backend/cudnn_api.h"

#include <memory>
#include <vector>

#include "emulator.h"
#include "ops/toolkit/cuda/device.cuh"
#include "signatures.h"

#if __has_include(<cudnn.h>)
#include <cudnn.h>
#endif

namespace tenon::cuda::cudnn {
namespace {

#if CUDNN_MAJOR == 9
#define TENON_CHECK_CONSTANT(ours, theirs, value) static_assert(ours == CUDNN_##theirs);
TENON_FOR_EACH_CUDNN_CONSTANT(TENON_CHECK_CONSTANT)
static_assert(is_unsupported(CUDNN_STATUS_NOT_SUPPORTED_SHAPE));
static_assert(kForwardFirst + Weight == CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W &&
              kForwardFirst + Input == CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X &&
              kInputGradFirst + Weight == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W &&
              kInputGradFirst + Input == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX &&
              kWeightGradFirst + Weight == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW &&
              kWeightGradFirst + Input == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X);
#define TENON_CHECK_SIGNATURE(Name, ours) static_assert(emulator::kCalledAlike<decltype(cudnn##Name), Name>);
#else
#define TENON_CHECK_SIGNATURE(Name, ours)
#endif

constexpr int kBadParameter = 2000;
constexpr int kNoNote = -1;

struct Engine {
  int note;
  int64_t workspace_bytes = 256;

  bool is_sound() const { return note == kUsesTensorCores || note == kNoNote; }
};
constexpr Engine kEngines[] = {{kIsNondeterministic}, {kRoundsInputs},
                               {kRoundsPartialSums},  {kUsesFft},
                               {kUsesWinograd},       {kNoNote, int64_t{1} << 40},
                               {kUsesTensorCores},    {kNoNote}};

struct Handle {
  cudaStream_t stream = nullptr;
};

// A descriptor. It points to its parts, so AddressSanitizer finds one that is destroyed too early.
struct Object {
  int kind;
  bool finalised = false;
  std::map<int, std::vector<char>> attributes = {};
  // For a configuration and its engine.
  const Object* graph = nullptr;
  Engine engine = {};

  template <class T = int64_t>
  T at(int attribute, size_t i = 0) const {
    T value;
    std::memcpy(static_cast<void*>(&value), &attributes.at(attribute).at(i * sizeof(T)), sizeof(T));
    return value;
  }
  const Object& part(int attribute) const { return *static_cast<const Object*>(at<const void*>(attribute)); }
};

struct Shape {
  explicit Shape(const Object& tensor)
      : id(tensor.at(kTensorId)),
        type(tensor.at<int>(kTensorType)),
        count(tensor.at(kTensorSizes, 0)),
        channels(tensor.at(kTensorSizes, 1)),
        height(tensor.at(kTensorSizes, 2)),
        width(tensor.at(kTensorSizes, 3)),
        is_channels_last(
            tensor.at(kTensorStrides, 0) == offset(1, 0, 0) && tensor.at(kTensorStrides, 1) == 1 &&
            tensor.at(kTensorStrides, 2) == offset(0, 1, 0) && tensor.at(kTensorStrides, 3) == channels) {}

  int64_t size() const { return offset(count, 0, 0); }
  int64_t offset(int64_t n, int64_t row, int64_t column) const {
    return ((n * height + row) * width + column) * channels;
  }
  Dtype dtype() const {
    if (type == kFloatData) return kFloat32;
    return type == kHalfData ? kFloat16 : kBFloat16;
  }

  int64_t id;
  int type;
  int64_t count;
  int64_t channels;
  int64_t height;
  int64_t width;
  bool is_channels_last;
};

struct Slide {
  Slide(const Object& window, size_t axis)
      : before(window.at(kWindowPaddingBefore, axis)),
        after(window.at(kWindowPaddingAfter, axis)),
        stride(window.at(kWindowStrides, axis)),
        dilation(window.at(kWindowDilations, axis)) {}

  int64_t input_of(int64_t output, int64_t tap) const { return output * stride - before + tap * dilation; }
  int64_t outputs(int64_t inputs, int64_t taps) const {
    return (inputs + after - input_of(0, taps - 1) - 1) / stride + 1;
  }

  int64_t before;
  int64_t after;
  int64_t stride;
  int64_t dilation;
};

// One pass of a convolution. Its arrays of three hold the input, the weight and the output.
struct Problem {
  explicit Problem(const Object& operation)
      : first(operation.attributes.begin()->first),
        x(operation.part(first + Input)),
        w(operation.part(first + Weight)),
        y(operation.part(first + Output)),
        rows(operation.part(first + WindowOfPass), 0),
        columns(operation.part(first + WindowOfPass), 1),
        alpha(operation.at<float>(first + Alpha)),
        beta(operation.at<float>(first + Beta)),
        result(operation.kind == kForward ? 2 : operation.kind == kWeightGrad) {}

  int64_t groups() const { return x.channels / w.channels; }
  bool is_valid() const {
    return first == std::array{kInputGradFirst, kWeightGradFirst, kForwardFirst}[result] &&
           x.is_channels_last && w.is_channels_last && y.is_channels_last && x.type == w.type &&
           x.type == y.type && x.count == y.count && x.channels % w.channels == 0 && y.channels == w.count &&
           w.count % groups() == 0 && y.height == rows.outputs(x.height, w.height) &&
           y.width == columns.outputs(x.width, w.width);
  }

  // Calls `body` with the three offsets of each term.
  template <class Body>
  void for_each_term(const Body& body) const {
    for (int64_t out = 0; out < y.size(); ++out) {
      const int64_t filter = out % y.channels;
      const int64_t pixel = out / y.channels;
      for (int64_t tap = 0; tap < w.height * w.width; ++tap) {
        const int64_t row = rows.input_of(pixel / y.width % y.height, tap / w.width);
        const int64_t column = columns.input_of(pixel % y.width, tap % w.width);
        if (row < 0 || row >= x.height || column < 0 || column >= x.width) continue;
        const int64_t in =
            x.offset(pixel / y.width / y.height, row, column) + filter / (w.count / groups()) * w.channels;
        for (int64_t c = 0; c < w.channels; ++c) body({in + c, w.offset(filter, 0, tap) + c, out});
      }
    }
  }

  void compute(const std::array<Array, 3>& arrays, Engine engine) const {
    const auto factor = [&](size_t which, int64_t offset) -> double {
      const auto value = load<float>(arrays[which], offset);
      return engine.note == kUsesTensorCores ? emulator::rounded_to_tf32(value) : value;
    };
    std::vector<double> sums(std::array{x, w, y}[result].size(), engine.is_sound() ? 0 : NAN);
    for_each_term([&](const std::array<int64_t, 3>& at) {
      sums[at[result]] +=
          factor((result + 1) % 3, at[(result + 1) % 3]) * factor((result + 2) % 3, at[(result + 2) % 3]);
    });
    for (int64_t i = 0; i < std::ssize(sums); ++i)
      store(arrays[result], i, alpha * sums[i] + (beta == 0 ? 0 : beta * load<double>(arrays[result], i)));
  }

  int first;
  Shape x;
  Shape w;
  Shape y;
  Slide rows;
  Slide columns;
  float alpha;
  float beta;
  size_t result;
};

Problem problem_of(const Object& plan) {
  return Problem(plan.part(kPlanConfiguration).graph->part(kGraphOperations));
}

int create(void** handle) {
  *handle = new Handle;
  return kSuccess;
}

int set_stream(void* handle, cudaStream_t stream) {
  static_cast<Handle*>(handle)->stream = stream;
  return kSuccess;
}

const char* error_text(int status) {
  return status == kBadParameter ? "CUDNN_STATUS_BAD_PARAM" : "CUDNN_STATUS_NOT_SUPPORTED";
}

int create_descriptor(int kind, void** descriptor) {
  *descriptor = new Object{kind};
  return kSuccess;
}

int destroy_descriptor(void* descriptor) {
  delete static_cast<Object*>(descriptor);
  return kSuccess;
}

int set_attribute(void* descriptor, int attribute, int type, int64_t count, const void* values) {
  auto& object = *static_cast<Object*>(descriptor);
  if (object.finalised || (type == kDescriptorType && !(*static_cast<Object* const*>(values))->finalised))
    return kBadParameter;
  const bool is_wide =
      type == kHandleType || type == kInt64Type || type == kPointerType || type == kDescriptorType;
  const auto* bytes = static_cast<const char*>(values);
  object.attributes[attribute].assign(bytes, bytes + count * (is_wide ? 8 : 4));
  return kSuccess;
}

int get_attribute(void* descriptor, int attribute, int /*type*/, int64_t capacity, int64_t* count,
                  void* values) {
  const auto& object = *static_cast<Object*>(descriptor);
  if (!object.finalised) return kBadParameter;
  const auto fill = [&](int64_t i, const Object* graph, Engine engine) {
    Object& part = *static_cast<Object**>(values)[i];
    part = {part.kind, true, {}, graph, engine};
  };
  *count = 1;
  if (attribute == kHeuristicsResults) {
    *count = std::min(capacity, std::ssize(kEngines));
    for (int64_t i = 0; i < *count; ++i) fill(i, &object.part(kHeuristicsGraph), kEngines[i]);
  } else if (attribute == kConfigurationEngine) {
    fill(0, object.graph, object.engine);
  } else if (attribute == kEngineNotes) {
    *count = object.engine.note != kNoNote;
    *static_cast<int*>(values) = object.engine.note;
  } else if (attribute == kPlanWorkspaceBytes) {
    *static_cast<int64_t*>(values) = object.part(kPlanConfiguration).engine.workspace_bytes;
  } else {
    return kBadParameter;
  }
  return kSuccess;
}

int finalise(void* descriptor) {
  auto& object = *static_cast<Object*>(descriptor);
  if (object.kind == kGraph && !Problem(object.part(kGraphOperations)).is_valid()) return kBadParameter;
  if (object.kind == kPlan) {
    const Problem problem = problem_of(object);
    if (problem.first == kWeightGradFirst && problem.rows.dilation * problem.columns.dilation > 1)
      return kNotSupported;
  }
  object.finalised = true;
  return kSuccess;
}

int execute(void* handle, void* plan_descriptor, void* arguments_descriptor) {
  const auto& plan = *static_cast<Object*>(plan_descriptor);
  const auto& arguments = *static_cast<Object*>(arguments_descriptor);
  const Problem problem = problem_of(plan);
  const Engine engine = plan.part(kPlanConfiguration).engine;
  if (problem.rows.stride == 3) return kNotSupported;
  cudaStream_t stream = static_cast<Handle*>(handle)->stream;
  if (!plan.finalised || !arguments.finalised || !emulator::is_current(stream) ||
      !emulator::is_device_memory(arguments.at<void*>(kArgumentWorkspace), engine.workspace_bytes))
    return kBadParameter;
  std::map<int64_t, void*> by_id;
  for (size_t i = 0; i < 3; ++i)
    by_id[arguments.at(kArgumentIds, i)] = arguments.at<void*>(kArgumentAddresses, i);
  std::array<Array, 3> arrays;
  for (size_t i = 0; i < 3; ++i) {
    const Shape shape = std::array{problem.x, problem.w, problem.y}[i];
    arrays[i] = {by_id[shape.id], shape.dtype()};
    if (reinterpret_cast<uintptr_t>(arrays[i].data) % 16 != 0 ||
        !emulator::is_device_memory(arrays[i].data, shape.size() * element_size(shape.dtype())))
      return kBadParameter;
  }
  emulator::queue(stream, [=] { problem.compute(arrays, engine); });
  return kSuccess;
}

// clang-format off
#define TENON_FOR_EACH_FUNCTION(X)                                                                       \
  X(Create, create) X(SetStream, set_stream) X(GetErrorString, error_text)                               \
  X(BackendCreateDescriptor, create_descriptor) X(BackendDestroyDescriptor, destroy_descriptor)          \
  X(BackendSetAttribute, set_attribute) X(BackendGetAttribute, get_attribute) X(BackendFinalize, finalise) \
  X(BackendExecute, execute)
// clang-format on
TENON_FOR_EACH_FUNCTION(TENON_CHECK_SIGNATURE)

}  // namespace
}  // namespace tenon::cuda::cudnn

bool tenon::cuda::has_cudnn() { return emulator::installed.cudnn; }

void* tenon::cuda::cudnn_function(const char* name) {
  using namespace cudnn;
#define TENON_ENTRY(Name, ours) {"cudnn" #Name, reinterpret_cast<void*>(static_cast<Name*>(ours))},
  static const std::map<std::string, void*> kFunctions = {TENON_FOR_EACH_FUNCTION(TENON_ENTRY)};
  return kFunctions.at(name);
}
