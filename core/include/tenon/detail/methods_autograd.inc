// Tensor's methods for autograd. Defined in the autograd layer.

/// Whether operators on this tensor are recorded for a backward pass.
bool requires_grad() const;
/// Only a floating-point leaf can change this.
const Tensor& requires_grad_(bool on = true) const;
const Tensor& set_requires_grad(bool on) const;
/// Whether no recorded operator produced this tensor.
bool is_leaf() const;
/// The operator that did; null for a leaf.
std::shared_ptr<autograd::Node> grad_fn() const;

/// The gradient summed over backward passes; undefined before the first.
const Tensor& grad() const;
/// The same handle, to assign or reset.
Tensor& mutable_grad() const;
/// Makes backward passes fill grad() although this tensor is no leaf.
void retain_grad() const;

/// Adds this tensor's gradient to the grad() of every leaf that it came from, or of `inputs` alone.
/// `gradient` may be left out for a tensor of one element.
void backward(const Tensor& gradient = {}, std::optional<bool> retain_graph = std::nullopt,
              bool create_graph = false, std::optional<TensorList> inputs = std::nullopt) const;
void backward(std::nullopt_t gradient, std::optional<bool> retain_graph = std::nullopt,
              bool create_graph = false, std::optional<TensorList> inputs = std::nullopt) const;

/// Calls `hook` with this tensor's gradient in each backward pass. If it returns a tensor, that replaces
/// the gradient. The result identifies the hook to remove_hook.
template <class Hook>
unsigned register_hook(Hook hook) const {
  if constexpr (std::is_void_v<std::invoke_result_t<Hook&, const Tensor&>>) {
    return add_hook([hook = std::move(hook)](const Tensor& grad) mutable {
      hook(grad);
      return Tensor();
    });
  } else {
    return add_hook(std::move(hook));
  }
}
/// Throws if this tensor has no such hook, or has been written to since it was added.
void remove_hook(unsigned id) const;

/// The same memory, without history.
Tensor detach() const;
/// Drops this tensor's own history. Throws for a view.
Tensor& detach_() const;
/// The same as detach().
Tensor data() const;
/// Points this leaf, through every handle to it, at the memory, layout and dtype of `values`.
void set_data(const Tensor& values) const;

private:
unsigned add_hook(std::function<Tensor(const Tensor&)> hook) const;

public:
