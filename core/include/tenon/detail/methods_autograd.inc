// Tensor's methods for autograd. Defined in the autograd layer.

/// Whether operators on this tensor are recorded for a backward pass.
bool requires_grad() const;
/// Sets whether this tensor requires a gradient. Only a floating-point leaf can change the setting.
const Tensor& requires_grad_(bool on = true) const;
const Tensor& set_requires_grad(bool on) const;
/// Whether this tensor is a leaf, which means that no recorded operator produced it.
bool is_leaf() const;
/// Returns the recorded operator call that produced this tensor, or null for a leaf.
std::shared_ptr<autograd::Node> grad_fn() const;

/// Returns the gradient accumulated by backward passes. It is undefined before the first pass.
const Tensor& grad() const;
/// Returns the handle that grad() reads, so that the gradient can be assigned or reset.
Tensor& mutable_grad() const;
/// Makes backward passes fill grad() even though this tensor is not a leaf.
void retain_grad() const;

/// Runs a backward pass from this tensor, and accumulates into the grad() of every leaf that it depends on,
/// or only of `inputs` if they are given. `gradient` has this tensor's shape, and may be omitted if the
/// tensor has one element. See autograd::backward for the other arguments.
void backward(const Tensor& gradient = {}, std::optional<bool> retain_graph = std::nullopt,
              bool create_graph = false, std::optional<TensorList> inputs = std::nullopt) const;
void backward(std::nullopt_t gradient, std::optional<bool> retain_graph = std::nullopt,
              bool create_graph = false, std::optional<TensorList> inputs = std::nullopt) const;

/// Calls `hook` with this tensor's gradient in each backward pass. If the hook returns a tensor, that tensor
/// replaces the gradient. Returns an id for remove_hook.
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
/// Removes a hook. Throws if this tensor has no hook with this id, or if the tensor has been modified in
/// place since the hook was added.
void remove_hook(unsigned id) const;

/// Returns a tensor that shares this tensor's memory but has no autograd history.
Tensor detach() const;
/// Drops this tensor's own history. Throws for a view.
Tensor& detach_() const;
/// An alias of detach().
Tensor data() const;
/// Makes this leaf use the memory, layout and dtype of `values`. Every handle to the leaf sees the change.
void set_data(const Tensor& values) const;

private:
unsigned add_hook(std::function<Tensor(const Tensor&)> hook) const;

public:
