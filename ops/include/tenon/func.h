// Function transforms, with the meaning of torch.func's. They nest in any order. See docs/transforms.md.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenon/state_dict.h"
#include "tenon/tensor.h"

namespace tenon {
namespace func {

/// What a random draw inside `vmap` does: it throws, or the examples get numbers of their own, or they all
/// get the same numbers.
enum class Randomness : uint8_t { Error, Different, Same };

struct VmapOptions {
  /// For each argument, the dimension that counts the examples, or `std::nullopt` if all examples share the
  /// argument. A single entry applies to every argument.
  std::vector<std::optional<int64_t>> in_dims = {0};
  /// The dimension of each result that counts the examples.
  int64_t out_dims = 0;
  Randomness randomness = Randomness::Error;
};

}  // namespace func

namespace detail {

using TensorSlots = std::vector<Tensor*>;

/// Lists the tensors in a value, through tuples, optionals, maps and other containers. Anything else that the
/// value holds is listed as null, since it might hide a tensor.
template <class T>
void list_tensors(T& value, TensorSlots& slots) {
  if constexpr (std::is_convertible_v<T*, Tensor*>) {
    slots.push_back(&value);
  } else if constexpr (requires { value.begin()->second; }) {
    for (auto& entry : value) list_tensors(entry.second, slots);
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    std::apply([&](auto&... items) { (list_tensors(items, slots), ...); }, value);
  } else if constexpr (requires { value.has_value() && &*value; }) {
    if (value) list_tensors(*value, slots);
  } else if constexpr (requires { &*value.begin(); }) {
    for (auto& item : value) list_tensors(item, slots);
  } else {
    slots.push_back(nullptr);
  }
}

template <class T>
TensorSlots tensors_in(T& value) {
  TensorSlots slots;
  list_tensors(value, slots);
  return slots;
}

/// The type in which a transform keeps its copy of an argument or a result. A Parameter becomes a Tensor.
template <class T>
using Held = std::conditional_t<
    std::is_base_of_v<Tensor, std::decay_t<T>>, Tensor,
    std::conditional_t<std::is_same_v<std::decay_t<T>, TensorList>, std::vector<Tensor>, std::decay_t<T>>>;

template <class T>
Held<const T&> held_copy(const T& value) {
  if constexpr (std::is_same_v<T, TensorList>) {
    return value.vec();
  } else {
    return value;
  }
}

/// Numbers and text among the arguments of a vmap are shared, whatever `in_dims` says.
template <class T>
TensorSlots mapped_tensors_in(T& argument) {
  if constexpr (std::is_scalar_v<T> || std::is_convertible_v<T, std::string_view>) {
    return {};
  } else {
    return tensors_in(argument);
  }
}

/// A copy of a callable, or a pointer to a named one that cannot be copied, such as a module.
template <class F>
auto hold_callable(F&& f) {
  if constexpr (std::is_lvalue_reference_v<F> && !std::is_copy_constructible_v<std::decay_t<F>>) {
    return &f;
  } else {
    return std::make_shared<std::decay_t<F>>(std::forward<F>(f));
  }
}

/// Puts placeholders into `arguments`, calls `body`, and puts batches into the results that it lists.
void run_vmap(const func::VmapOptions& options, const std::vector<TensorSlots>& arguments,
              const std::function<TensorSlots()>& body);

/// Puts copies with tangents into `primals`, calls `body`, and returns the tangents of the results that it
/// lists.
std::vector<Tensor> run_jvp(const TensorSlots& primals, const TensorSlots& tangents,
                            const std::function<TensorSlots()>& body);

template <class F, class Primals>
auto jvp_of(F& f, Primals primals, const TensorSlots& tangents) {
  std::optional<Held<decltype(f(std::as_const(primals)))>> held;
  std::vector<Tensor> found = run_jvp(tensors_in(primals), tangents,
                                      [&] { return tensors_in(held.emplace(f(std::as_const(primals)))); });
  std::tuple results(*held,
                     *held);  // NOLINT(bugprone-unchecked-optional-access): run_jvp has called the body
  size_t next = 0;
  for (Tensor* slot : tensors_in(std::get<1>(results))) *slot = std::move(found[next++]);
  return results;
}

/// Each puts variables into `argument`, calls `body`, and puts the derivatives of its result there.
using Differentiate = void(const TensorSlots& argument, const std::function<Tensor()>& body);
Differentiate run_grad, run_jacrev, run_jacfwd;

template <class F>
auto derivative_of(Differentiate* run, F&& f) {
  return [run, f = hold_callable(std::forward<F>(f))](const auto& first, const auto&... rest) {
    Held<decltype(first)> argument = held_copy(first);
    run(tensors_in(argument), [&]() -> Tensor { return (*f)(std::as_const(argument), rest...); });
    return argument;
  };
}

}  // namespace detail

namespace func {

/// Returns `f(primals)` and its derivative along `tangents`, which have the shapes and dtypes of `primals`.
/// The result may also be a StateDict, or a tuple or vector of tensors, and its derivative then has that
/// form.
template <class F>
auto jvp(F&& f, const std::vector<Tensor>& primals, std::vector<Tensor> tangents) {
  return detail::jvp_of(f, primals, detail::tensors_in(tangents));
}

/// The same for a function of named tensors, such as a module's parameters. Each needs a tangent of its name.
template <class F, std::same_as<StateDict> Named>
auto jvp(F&& f, const Named& primals, Named tangents) {
  detail::TensorSlots in_order;
  for (const auto& entry : primals) in_order.push_back(&tangents.at(entry.first));
  return detail::jvp_of(f, primals, in_order);
}

/// Turns `f`, a function of one example, into a function of a batch. `f` runs once, and its operators run on
/// the whole batch. An argument or the result may also be a StateDict, or a tuple or vector of tensors.
template <class F>
auto vmap(F&& f, VmapOptions options = {}) {
  return [f = detail::hold_callable(std::forward<F>(f)), options = std::move(options)](const auto&... given) {
    std::tuple<detail::Held<decltype(given)>...> arguments(detail::held_copy(given)...);
    std::optional<detail::Held<decltype(std::apply(*f, arguments))>> result;
    const auto slots = [](auto&... each) {
      return std::vector<detail::TensorSlots>{detail::mapped_tensors_in(each)...};
    };
    detail::run_vmap(options, std::apply(slots, arguments), [&] {
      auto copies = arguments;
      return detail::tensors_in(result.emplace(std::apply(*f, copies)));
    });
    return *std::move(result);  // NOLINT(bugprone-unchecked-optional-access): run_vmap has called the body
  };
}

// Each of these turns `f` into a function with the same arguments, which returns a derivative with respect to
// the first. If that argument is a StateDict or a vector of tensors, so is the derivative. No grad() changes.

/// The gradient of a result with one element, in the shape of the argument.
template <class F>
auto grad(F&& f) {
  return detail::derivative_of(detail::run_grad, std::forward<F>(f));
}

/// The Jacobian, as [result's shape..., argument's shape...], by reverse mode. It suits small results.
template <class F>
auto jacrev(F&& f) {
  return detail::derivative_of(detail::run_jacrev, std::forward<F>(f));
}

/// The same Jacobian by forward mode. It suits small arguments.
template <class F>
auto jacfwd(F&& f) {
  return detail::derivative_of(detail::run_jacfwd, std::forward<F>(f));
}

/// The second derivatives, as [result's shape..., argument's shape..., argument's shape...]. The argument is
/// one tensor.
template <class F>
auto hessian(F&& f) {
  return jacfwd(jacrev(std::forward<F>(f)));
}

}  // namespace func
}  // namespace tenon
