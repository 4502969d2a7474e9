// The glue between an operator's C++ signature and the dispatcher, which knows no types.
#pragma once

#include <array>
#include <tuple>
#include <type_traits>
#include <vector>

#include "tenon/detail/call.h"
#include "tenon/gradient.h"

namespace tenon {
template <class Signature>
class Op;
}

namespace tenon::detail {

/// Dispatches a call and records it in the graph.
void invoke(const Operator& op, const Call& call, Outputs& outputs);
/// The same, over the first argument. Does nothing and returns false if the caller has to go through a copy.
bool invoke_in_place(const Operator& op, const Call& call);
/// Runs the reference alone, in the thread's grad mode.
void run_as_reference(const Operator& op, const Call& call, Outputs& outputs);

/// How a result type maps to the dispatcher's lists. `Spec` is what the shape rule returns for it.
template <class Result>
struct Results;

template <>
struct Results<void> {
  using Spec = void;
  template <class... Args>
  using Kernel = void(Args...);
  static void take(Outputs& /*outputs*/) {}
};

template <>
struct Results<Tensor> {
  using Spec = TensorSpec;
  template <class... Args>
  using Kernel = void(Tensor&, Args...);
  static Tensor take(Outputs& outputs) { return std::move(outputs[0]); }
};

template <>
struct Results<std::vector<Tensor>> {
  using Spec = std::vector<TensorSpec>;
  template <class... Args>
  using Kernel = void(std::vector<Tensor>&, Args...);
  static std::vector<Tensor> take(Outputs& outputs) { return {outputs.begin(), outputs.end()}; }
};

template <std::same_as<Tensor>... Tensors>
struct Results<std::tuple<Tensors...>> {
  using Spec = std::array<TensorSpec, sizeof...(Tensors)>;
  template <class... Args>
  using Kernel = void(std::tuple<Tensors...>&, Args...);
  static std::tuple<Tensors...> take(Outputs& outputs) {
    std::tuple<Tensors...> result;
    Tensor* next = outputs.data();
    std::apply([&](auto&... tensor) { ((tensor = std::move(*next++)), ...); }, result);
    return result;
  }
};

/// Appends one item, or each of a tuple or a range.
template <class List, class Items>
void append_all(List& list, Items items) {
  if constexpr (std::is_same_v<Items, typename List::value_type>) {
    list.push_back(std::move(items));
  } else if constexpr (requires { items.begin(); }) {
    for (auto& item : items) list.push_back(std::move(item));
  } else {
    std::apply([&](auto&... item) { (list.push_back(std::move(item)), ...); }, items);
  }
}

template <class T>
void collect_tensors(Call& call, uint8_t position, const T& argument) {
  static_assert(!std::is_same_v<T, std::optional<Tensor>>,
                "an optional tensor argument is an OptionalTensor");
  if constexpr (std::is_base_of_v<Tensor, T>) {
    call.inputs.push_back({&argument, position, std::is_same_v<T, OptionalTensor>});
  } else if constexpr (requires { static_cast<const Tensor&>(*argument.begin()); }) {
    for (const auto& tensor : argument) collect_tensors(call, position, tensor);
  }
}

/// What takes the place of an argument whose tensors become `tensors`.
template <class T>
decltype(auto) replaced(const T& argument, [[maybe_unused]] TensorList tensors) {
  if constexpr (std::is_same_v<T, Tensor> || std::is_same_v<T, OptionalTensor>) {
    return T(tensors[0]);
  } else if constexpr (std::is_same_v<T, TensorList> || std::is_same_v<T, std::vector<Tensor>>) {
    return T(tensors.begin(), tensors.end());
  } else {
    return argument;
  }
}

/// Whether a Value can hold all of a T, and give it back in a call by name.
template <class T>
inline constexpr bool kCanBox = std::is_base_of_v<Tensor, T> || std::is_same_v<T, TensorList> ||
                                std::is_base_of_v<IntArrayRef, T> || std::is_same_v<T, std::string> ||
                                (std::is_trivially_copyable_v<T> && std::is_copy_constructible_v<T> &&
                                 !std::is_pointer_v<T> && !requires(const T& view) { view.data(); });
template <class T>
inline constexpr bool kCanBox<std::optional<T>> = kCanBox<T>;

template <class T>
Value boxed(const T& argument) {
  return argument;
}
template <class T>
Value boxed(const std::optional<T>& argument) {
  return argument ? Value(*argument) : Value();
}

/// `Apply` calls a function with some leading arguments and then the operator's own.
template <class Apply, class Result, class... Args>
class TypedCall final : public Call {
 public:
  explicit TypedCall(const Apply& apply) : apply_(apply) {
    apply([this](const auto&... arguments) {
      [[maybe_unused]] uint8_t position = 0;
      (collect_tensors(*this, position++, arguments), ...);
    });
  }

  void apply_shape_rule(ErasedFunction rule, Specs& specs) const override {
    collect(specs, reinterpret_cast<typename Results<Result>::Spec (*)(Args...)>(rule));
  }
  void apply_reference(ErasedFunction reference, Outputs& outputs) const override {
    collect(outputs, reinterpret_cast<Result (*)(Args...)>(reference));
  }
  void apply_kernel(ErasedFunction erased, Outputs& outputs) const override {
    auto* kernel = reinterpret_cast<typename Results<Result>::template Kernel<Args...>*>(erased);
    if constexpr (std::is_void_v<Result>) {
      apply_(kernel);
    } else if constexpr (std::is_same_v<Result, Tensor>) {
      apply_(kernel, outputs[0]);
    } else {
      Result result = Results<Result>::take(outputs);
      outputs.clear();
      apply_(kernel, result);
      append_all(outputs, std::move(result));
    }
  }
  double apply_flop_count(ErasedFunction count) const override {
    return apply_(reinterpret_cast<double (*)(Args...)>(count));
  }
  Backward apply_gradient_rule(ErasedFunction rule, Recorder& recorder) const override {
    return apply_(reinterpret_cast<Backward (*)(Recorder&, Args...)>(rule), recorder);
  }
  [[gnu::cold]] void apply_rule(ErasedFunction rule, const func::Batch& batch,
                                Outputs& outputs) const override {
    apply_transform_rule(rule, batch, outputs);
  }
  [[gnu::cold]] void apply_rule(ErasedFunction rule, const func::Tangents& tangents,
                                Outputs& outputs) const override {
    apply_transform_rule(rule, tangents, outputs);
  }
  [[gnu::cold]] void with_tensors(const TensorList* tensors,
                                  const std::function<void(const Call&)>& use) const override {
    apply_([&](const auto&... arguments) {
      use_replaced(tensors, use, std::index_sequence_for<Args...>(), arguments...);
    });
  }
  [[gnu::cold]] std::optional<std::vector<Value>> box() const override {
    if constexpr ((kCanBox<std::remove_cvref_t<Args>> && ...)) {
      return apply_([](const auto&... arguments) { return std::vector<Value>{boxed(arguments)...}; });
    } else {
      return std::nullopt;
    }
  }

 private:
  template <size_t... kPositions>
  static void use_replaced([[maybe_unused]] const TensorList* tensors,
                           const std::function<void(const Call&)>& use,
                           std::index_sequence<kPositions...> /*positions*/,
                           const std::remove_reference_t<Args>&... arguments) {
    use(TypedCall(Op<Result(Args...)>::bind(replaced(arguments, tensors[kPositions])...)));
  }

  template <class Context>
  void apply_transform_rule(ErasedFunction rule, const Context& context, Outputs& outputs) const {
    if constexpr (!std::is_void_v<Result>)
      append_all(outputs, apply_(reinterpret_cast<Result (*)(const Context&, Args...)>(rule), context));
  }

  template <class List, class Function>
  void collect(List& list, Function function) const {
    if constexpr (std::is_void_v<Result>) {
      apply_(function);
    } else if constexpr (std::is_same_v<Result, Tensor>) {
      list.push_result_of([&] { return apply_(function); });
    } else {
      append_all(list, apply_(function));
    }
  }

  const Apply& apply_;
};

/// A function, or a lambda without captures, that can be called as `Result(Args...)`.
template <class Signature>
class Callback;

template <class Result, class... Args>
class Callback<Result(Args...)> {
 public:
  Callback() = default;
  Callback(Result (*function)(Args...)) : function_(function) {}
  template <class Lambda>
    requires std::is_class_v<Lambda> && std::is_invocable_r_v<Result, Lambda, Args...>
  Callback(Lambda /*stateless*/) : function_([](Args... args) -> Result { return Lambda{}(args...); }) {
    static_assert(std::is_empty_v<Lambda>, "the functions of an operator capture nothing");
  }

  ErasedFunction erased() const { return reinterpret_cast<ErasedFunction>(function_); }

 private:
  Result (*function_)(Args...) = nullptr;
};

[[noreturn]] void fail_argument(const Operator& op, size_t position, const char* expected);
void check_argument_count(const Operator& op, size_t given);

/// Argument `position` of a call by name, as something that converts to T.
template <class T>
decltype(auto) unbox(const Operator& op, ArrayRef<Value> values, size_t position) {
  const Value& value = values[position];
  const auto held = [&]<class Held>(const char* expected) -> const Held& {
    if (!value.get_if<Held>()) fail_argument(op, position, expected);
    return *value.get_if<Held>();
  };
  if constexpr (std::is_same_v<T, OptionalTensor>) {
    return value.has_value() ? T(unbox<Tensor>(op, values, position)) : T();
  } else if constexpr (std::is_same_v<T, Tensor>) {
    return held.template operator()<Tensor>("a tensor");
  } else if constexpr (std::is_same_v<T, TensorList>) {
    return held.template operator()<std::vector<Tensor>>("a std::vector<Tensor>");
  } else if constexpr (std::is_base_of_v<IntArrayRef, T>) {
    return held.template operator()<std::vector<int64_t>>("a std::vector<int64_t>");
  } else if constexpr (std::is_arithmetic_v<T>) {
    const Scalar& number = held.template operator()<Scalar>("a number");
    if (std::is_integral_v<T> && number.isFloatingPoint()) fail_argument(op, position, "an integer");
    return number.to<T>();
  } else if constexpr (requires { requires std::is_same_v<T, std::optional<typename T::value_type>>; }) {
    return value.has_value() ? T(unbox<typename T::value_type>(op, values, position)) : T();
  } else {
    return held.template operator()<T>("of the type in the signature");
  }
}

}  // namespace tenon::detail
