// The recorded graph.
//
// Ownership runs one way: a tensor owns the node that made it, and a node the nodes of its inputs. No node
// owns a tensor's handle (it saves an alias without history, and reaches grad() through a GradSink), so
// there are no cycles.
#pragma once

#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "tenon/gradient.h"
#include "tenon/transform_rules.h"

namespace tenon::detail {

/// One output of a node: where the gradient of a tensor goes. Null for a tensor that needs none.
struct Edge {
  Ref<Node> node;
  uint32_t output = 0;

  explicit operator bool() const { return static_cast<bool>(node); }
};

/// What the gradient of an output must look like.
struct OutputInfo {
  DimVector sizes = {};
  Dtype dtype = kFloat32;
  Device device = kCPU;

  static OutputInfo of(const Tensor& tensor) { return {tensor.sizes(), tensor.dtype(), tensor.device()}; }
  bool operator==(const OutputInfo& other) const {
    return IntArrayRef(sizes) == other.sizes && dtype == other.dtype && device == other.device;
  }
};

/// As in `float32 [2, 3] on cpu`.
std::string to_string(const OutputInfo& info);

/// What the graph keeps in place of a saved tensor.
class PackedTensor : public RefCounted {
 public:
  virtual Tensor unpack() = 0;
  /// What `unpack` gave has been used, and the graph is retained.
  virtual void after_use() {}
};

/// Throws if a saved tensor has been written to since it had that version.
inline void check_unchanged(const Tensor& value, uint64_t version) {
  const uint64_t now = value.impl().storage->version();
  TENON_CHECK(now == version,
              "a {} tensor of shape {} that was saved for backward has since been changed in place (version "
              "{}, now {}); use an out-of-place operator for that change, or change a clone",
              value.dtype(), value.sizes(), version, now);
}

struct SavedTensor {
  Tensor value = {};  // undefined once packed
  uint64_t version = 0;
  Edge edge = {};           // its history, for second derivatives
  int32_t own_output = -1;  // set instead, if its history is the node that holds it
  Ref<PackedTensor> packed = {};

  static SavedTensor of(Tensor value, Edge edge = {}) {
    const uint64_t version = value.impl().storage->version();
    return {.value = std::move(value), .version = version, .edge = std::move(edge)};
  }

  bool is_present() const { return value.defined() || packed; }
  /// A C++ number in the guise of a tensor would not be one after a round trip, and a tensor would lose its
  /// tangent or its batch.
  bool is_packable() const {
    return value.defined() && !value.impl().is_wrapped_number && !value.impl().storage->is_placeholder &&
           !is_transforming();
  }
  void replace_by(PackedTensor* replacement) {
    packed = Ref<PackedTensor>::share(replacement);
    value.reset();
  }
  /// The tensor without history. Throws if it has been written to.
  Tensor read() const {
    if (packed) [[unlikely]] {
      return packed->unpack();
    }
    check_unchanged(value, version);
    return value;
  }
};

/// A tensor's grad(), shared with the node that fills it.
struct GradSink final : RefCounted {
  void take_layout_of(const Tensor& tensor);

  std::mutex mutex;  // threads may run backward passes into one leaf
  Tensor grad;
  DimVector sizes;
  DimVector strides;                     // those of the tensor, so that an optimizer walks both in step
  bool open = false;                     // closed when the tensor is frozen or gone
  std::shared_ptr<const void> sharding;  // the ranks that hold the other parts of a parameter, if any do
};

/// Who watches the gradients that reach a node.
struct Observers {
  struct Hook {
    uint32_t output;
    unsigned id;
    std::shared_ptr<std::function<Tensor(const Tensor&)>> function;
  };
  struct Sink {
    uint32_t output;
    Ref<GradSink> sink;
  };
  std::vector<Hook> hooks;
  std::vector<Sink> sinks;
};

/// One recorded call. A leaf's node has no inputs and no backward, only a sink and hooks.
struct Node final : RefCounted {
  explicit Node(std::string_view name);

  bool is_leaf() const { return !backward; }
  Observers& observe();
  void add_output(const Tensor& output);
  /// Frees the saved tensors. A later attempt to read one is an error that says so.
  void release_saved() { saved.clear(); }

  std::string_view name;
  uint64_t sequence;  // rises with each node that a thread makes
  SmallVector<Edge, 2> inputs;
  SmallVector<OutputInfo, 1> outputs;
  SmallVector<SavedTensor, 2> saved;
  Backward backward;
  std::unique_ptr<Observers> observers;
  bool runs_without_gradient = false;  // a Function's backward may make a gradient out of nothing

 private:
  void destroy() noexcept override;

  Node* next_to_destroy_ = nullptr;
};

/// What autograd knows about one tensor.
///
/// Note [Views]: a view remembers its root base. A recorded write, to the base or through any view, gives
/// the base a new history and raises its `epoch`; each view rebuilds its own edge when it next finds that it
/// is behind.
struct AutogradState final : RefCounted {
  ~AutogradState() override;

  Edge edge;
  Ref<Node> leaf;  // outlives freezing, so that hooks do
  Ref<GradSink> sink;
  uint32_t epoch = 0;

  Tensor base;
  uint32_t base_epoch = 0;
  bool follows_base = false;    // false for a view made while gradients were off
  bool one_of_several = false;  // made by an operator that returns several views
};

/// Makes the state if the tensor has none.
AutogradState& state_of(const Tensor& tensor);

/// Where the tensor's gradient goes now. Null for an undefined tensor too.
const Edge& edge_of(const Tensor& tensor);

/// Makes `edge` the tensor's history. A retained grad() follows it.
void set_history(const Tensor& tensor, Edge edge);

/// Gives `tensor` a node of its own, which it returns, and which hands the gradient on to `input`.
Ref<Node> pass_gradient_through(std::string_view name, const Tensor& tensor, Edge input);

/// Whether the engine may keep or overwrite `gradient`, because nothing else can see its memory.
bool is_exclusively_owned(const Tensor& gradient);

/// Whether the engine may add to `gradient` in place, also if that write is recorded.
bool can_add_in_place(const Tensor& gradient);

/// Adds `gradient` to the sink's grad(), adopting it if it can.
void accumulate(GradSink& sink, const Tensor& gradient);

/// Runs a node's backward function alone, for the inputs that have an edge, and returns what it sets.
SmallVector<Tensor, 3> run_backward_function(Node& node, const Tensor& gradient);

/// Whether the graph of `output` has a leaf besides those of `leaves`.
bool has_other_leaves(const Tensor& output, TensorList leaves);

/// `loss.backward()`, which calls `after_node` as each node is done. A leaf is done when its grad() is final.
void backward_with_progress(const Tensor& loss, bool retain_graph,
                            const std::function<void(const Node&)>& after_node);

}  // namespace tenon::detail
