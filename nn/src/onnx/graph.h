// An ONNX graph in memory, and the shorthands that build one.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tenon/tensor.h"

namespace tenon::onnx {

/// One output of a node. The default stands for an absent one.
struct Wire {
  int32_t node = -1;
  int16_t output = 0;
  Dtype dtype = kFloat32;

  explicit operator bool() const { return node >= 0; }
  bool operator==(const Wire&) const = default;
};

struct Attribute {
  const char* name;
  std::variant<int64_t, float, std::string, std::vector<int64_t>> value;
};
using Attributes = std::initializer_list<Attribute>;

struct Node {
  /// An ONNX operator, or one of the three kinds below.
  std::string_view type;
  std::vector<Wire> inputs = {};
  std::vector<Attribute> attributes = {};
  int16_t outputs = 1;
  /// At the traced sizes it returns its first input. It must stay until all traces are known to agree on
  /// that.
  bool is_idle = false;
  Tensor value = {};
  /// The Tenon operator that it comes from, for error messages.
  std::string_view origin = {};
};

inline constexpr std::string_view kInput = "an input";
/// A tensor from outside the model's call, such as a parameter.
inline constexpr std::string_view kWeight = "a weight";
/// A contiguous CPU tensor that the model's call or the translation made. It may depend on the batch size.
inline constexpr std::string_view kConstant = "a constant";

/// An input or an output of the graph.
struct Port {
  static constexpr int64_t kBatch = -1;
  static constexpr int64_t kUnknown = -2;

  Wire wire;
  DimVector sizes;
};

/// The number of a dtype in ONNX's TensorProto.DataType.
int64_t onnx_type(Dtype dtype);
/// The bytes of a contiguous CPU tensor.
std::string_view bytes_of(const Tensor& tensor);
/// Whether the two are the same elements of the same memory.
bool is_same_weight(const Tensor& a, const Tensor& b);

class Graph {
 public:
  Wire add(Node node, Dtype dtype);
  /// The result has the dtype of the first input, unless another is given.
  Wire add(std::string_view type, ArrayRef<Wire> operands, Attributes attributes = {});
  Wire add(std::string_view type, Dtype dtype, ArrayRef<Wire> operands, Attributes attributes = {});
  /// Marks the node that was just added.
  Wire idle_if(bool is_idle, Wire wire);

  Wire constant(const Tensor& tensor);
  Wire number(const Scalar& value, Dtype dtype = kInt64);
  Wire integers(IntArrayRef values);
  /// A number that is expanded, so that neither the file nor the fit of the batch size sees its copies.
  Wire full(IntArrayRef sizes, const Scalar& value, Dtype dtype);
  Wire range(int64_t count);

  /// Applies an operator to a tensor and a number of the same dtype.
  Wire with(std::string_view type, Wire x, const Scalar& value);
  Wire where(Wire condition, Wire a, Wire b);
  /// An absent wire stays absent.
  Wire cast(Wire x, Dtype dtype);
  Wire reshape(Wire x, IntArrayRef sizes);
  Wire expand(Wire x, IntArrayRef from, IntArrayRef to);
  Wire transpose(Wire x, IntArrayRef order);
  Wire slice(Wire x, int64_t dim, int64_t start, int64_t end, int64_t step = 1);
  Wire gather(Wire x, int64_t dim, Wire index);
  Wire concat(ArrayRef<Wire> parts, int64_t dim);
  Wire reduce(std::string_view type, Wire x, IntArrayRef dims, bool keepdim);

  /// Keeps the inputs and the nodes that the outputs need, in their order.
  void prune();

  /// Each node comes after its inputs.
  std::deque<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// What new nodes get as their origin.
  std::string_view origin;
};

}  // namespace tenon::onnx
