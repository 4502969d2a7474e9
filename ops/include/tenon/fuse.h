// Compiles an elementwise function into one forward kernel and one backward kernel; see docs/fuse.md.
#pragma once

#include <concepts>
#include <memory>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenon/detail/typed_call.h"

namespace tenon {
namespace detail {

/// The part of Fused that does not depend on types: the function, and the programs traced from it.
class FusedFunction {
 public:
  /// Calls the type-erased function with one particular list of parameter types.
  struct Caller {
    std::vector<Tensor> (*call)(const void* function, TensorList arguments);
    /// True if the function takes C++ numbers, in which case a trace is valid only for their current values.
    bool reads_numbers;
  };

  explicit FusedFunction(std::shared_ptr<const void> function);

  std::vector<Tensor> operator()(const Caller& caller, TensorList arguments) const;

  static Tensor argument(const Tensor& tensor) { return tensor; }
  static Tensor argument(const Scalar& number);

 private:
  class Plans;

  std::shared_ptr<const void> function_;
  std::shared_ptr<Plans> plans_;
};

template <class T>
concept FusedArgument = std::derived_from<T, Tensor> || std::convertible_to<T, Scalar>;

}  // namespace detail

/// The callable that `fuse` returns. Copies share their compiled programs, and several threads may call the
/// same object concurrently.
template <class Function>
class Fused {
 public:
  explicit Fused(Function function) : erased_(std::make_shared<const Function>(std::move(function))) {}

  /// Calls the function with tensors and numbers. The result has the function's return type: a tensor, or a
  /// tuple, pair, array or vector of tensors.
  template <detail::FusedArgument... Args>
  auto operator()(const Args&... args) const {
    static_assert((std::derived_from<Args, Tensor> || ...), "a fused function needs a tensor argument");
    const Tensor arguments[] = {detail::FusedFunction::argument(args)...};
    if constexpr (std::is_invocable_v<const Function&, Always<Tensor, Args>&...>) {
      return call<Always<Tensor, Args>...>(arguments);
    } else {
      static_assert(std::is_invocable_v<const Function&, Parameter<Args>&...>,
                    "a fused function must take these arguments, and must not be mutable");
      return call<Parameter<Args>...>(arguments);
    }
  }

 private:
  // The alias must mention `Ignored`, because nvcc drops a parameter pack that an alias does not use.
  template <class T, class Ignored>
  using Always = std::enable_if_t<!std::is_void_v<Ignored>, T>;
  template <class T>
  using Parameter = std::conditional_t<std::derived_from<T, Tensor>, Tensor, T>;

  template <class T>
  static T unpack(const Tensor& argument) {
    if constexpr (std::is_same_v<T, Tensor>) {
      return argument;
    } else if constexpr (std::is_same_v<T, Scalar>) {
      return argument.item();
    } else {
      return argument.item<T>();
    }
  }

  template <class... Parameters>
  static std::vector<Tensor> call_erased(const void* function, TensorList arguments) {
    auto parameters = [&]<size_t... kPositions>(std::index_sequence<kPositions...>) {
      return std::tuple<Parameters...>{unpack<Parameters>(arguments[kPositions])...};
    }(std::index_sequence_for<Parameters...>());
    std::vector<Tensor> results;
    detail::append_all(results, std::apply(*static_cast<const Function*>(function), parameters));
    return results;
  }

  template <class... Parameters>
  auto call(TensorList arguments) const {
    using Result = std::remove_cvref_t<std::invoke_result_t<const Function&, Parameters&...>>;
    static constexpr detail::FusedFunction::Caller kCaller = {call_erased<Parameters...>,
                                                              !(std::is_same_v<Parameters, Tensor> && ...)};
    std::vector<Tensor> results = erased_(kCaller, arguments);
    if constexpr (std::is_same_v<Result, Tensor>) {
      return Tensor(std::move(results[0]));
    } else if constexpr (std::is_same_v<Result, std::vector<Tensor>>) {
      return results;
    } else {
      Result result;
      Tensor* next = results.data();
      std::apply([&](auto&... tensor) { ((tensor = std::move(*next++)), ...); }, result);
      return result;
    }
  }

  detail::FusedFunction erased_;
};

/// Makes an elementwise function of tensors run as one pass over memory forward, and one backward:
///
///     auto f = tenon::fuse([](auto x, auto y) { return x * y.sigmoid() - y * x.tanh(); });
///     Tensor z = f(a, b);
///
/// Each call traces the function without computing values, and compiles the trace if it is new. A captured
/// number is part of the trace, so pass a number that changes often as an argument. If the function is not
/// elementwise, the call throws an error that names the offending operator.
template <class Function>
Fused<Function> fuse(Function function) {
  return Fused<Function>(std::move(function));
}

}  // namespace tenon
