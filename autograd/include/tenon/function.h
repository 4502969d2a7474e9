// A differentiable function whose forward and backward a user writes with operators, as in LibTorch.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <typeinfo>
#include <vector>

#include "tenon/autograd.h"
#include "tenon/detail/profile_scope.h"
#include "tenon/detail/type_name.h"
#include "tenon/gradient.h"
#include "tenon/value.h"

namespace tenon {
namespace autograd {

/// LibTorch's other name for a variable_list.
using tensor_list = std::vector<Tensor>;

/// What a Function's forward leaves for its backward.
class AutogradContext {
 public:
  /// For values that are not tensors. Tensors kept here are neither freed early nor checked for writes.
  std::map<std::string, Value> saved_data;

  /// In forward. A second call replaces the list.
  void save_for_backward(variable_list tensors) { to_save_ = std::move(tensors); }
  /// In backward. Throws if one has been written to since, or an earlier pass has freed them.
  variable_list get_saved_variables() const;

  /// Whether that input needs a gradient. Only the tensors among the arguments are counted, those in lists
  /// too.
  bool needs_input_grad(size_t input) const;

  /// The inputs that forward wrote to. It must return them.
  void mark_dirty(const variable_list& inputs) { dirty_ = inputs; }
  /// The outputs through which no gradient flows.
  void mark_non_differentiable(const variable_list& outputs) { constant_ = outputs; }
  /// With `false`, the gradient of an unused output is undefined instead of zeros.
  void set_materialize_grads(bool on) { materialize_grads_ = on; }

 private:
  friend class detail::FunctionCall;

  variable_list to_save_;
  variable_list dirty_;
  variable_list constant_;
  std::vector<Saved> saved_;
  std::vector<bool> needs_grad_;
  const BackwardPass* pass_ = nullptr;
  bool materialize_grads_ = true;
};

}  // namespace autograd

namespace detail {

/// The part of Function::apply that does not depend on types.
class FunctionCall {
 public:
  using BackwardFunction = autograd::variable_list (*)(autograd::AutogradContext*, autograd::variable_list&);

  FunctionCall(std::string_view name, BackwardFunction backward);

  template <class T>
  void add_argument(const T& argument) {
    if constexpr (std::is_same_v<T, OptionalTensor>) {
      argument.defined() ? add_tensor(argument) : is_tensor_.push_back(false);
    } else if constexpr (std::is_base_of_v<Tensor, T>) {
      add_tensor(argument);
    } else if constexpr (requires { static_cast<const Tensor&>(*argument.begin()); }) {
      for (const Tensor& tensor : argument) add_tensor(tensor);
    } else if constexpr (requires { static_cast<const Tensor&>(argument.value()); }) {
      add_argument(argument ? OptionalTensor(*argument) : OptionalTensor());
    } else {
      is_tensor_.push_back(false);
    }
  }

  autograd::AutogradContext* context() const { return context_.get(); }
  TensorList inputs() const { return inputs_; }
  /// Gives forward's results their history.
  autograd::variable_list finish(const autograd::variable_list& results);

 private:
  void add_tensor(const Tensor& tensor);
  void check_for_nan(const autograd::variable_list& results) const;
  void check_writes(const autograd::variable_list& results) const;
  Tensor own_handle(const Tensor& result, const autograd::variable_list& earlier) const;
  void save(const autograd::variable_list& results, const autograd::variable_list& outputs);
  Backward make_backward(const autograd::variable_list& results) const;

  BackwardFunction backward_;
  Ref<Node> node_;
  std::shared_ptr<autograd::AutogradContext> context_ = std::make_shared<autograd::AutogradContext>();
  std::vector<bool> is_tensor_;  // for each gradient that backward returns
  autograd::variable_list inputs_;
  std::vector<uint64_t> versions_;
};

}  // namespace detail

namespace autograd {

/// T has `static Tensor forward(AutogradContext*, ...)`, or one that returns a variable_list, and
/// `static variable_list backward(AutogradContext*, variable_list grads)`, which returns a gradient for each
/// argument of forward: an undefined tensor where there is none. Call it with `T::apply(...)`.
template <class T>
struct Function {  // NOLINT(bugprone-crtp-constructor-accessibility): it is never constructed
  /// Runs T::forward without recording, and gives its results T::backward as their history.
  template <class... Args>
  static auto apply(Args&&... args) {
    static_assert(
        requires(AutogradContext* context, variable_list& grads) {
          variable_list(T::backward(context, grads));
        }, "a Function needs `static variable_list backward(AutogradContext*, variable_list grads)`");
    static const auto* const name = new std::string(detail::type_name(typeid(T)));
    detail::FunctionCall call(*name, [](AutogradContext* context, variable_list& grads) -> variable_list {
      return T::backward(context, grads);
    });
    (call.add_argument(args), ...);
    const detail::ProfileScope profile(detail::Activity::Operator, *name, call.inputs());
    const auto result = [&] {
      const NoGradGuard no_grad;
      return T::forward(call.context(), std::forward<Args>(args)...);
    }();
    if constexpr (std::is_convertible_v<decltype(result), Tensor>) {
      return Tensor(call.finish({result})[0]);
    } else {
      return call.finish(result);
    }
  }
};

}  // namespace autograd
}  // namespace tenon
