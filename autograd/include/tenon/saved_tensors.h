// Control over the tensors that the graph keeps for the backward pass.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <vector>

#include "tenon/grad_mode.h"
#include "tenon/value.h"

namespace tenon {
namespace detail {

class Watcher;

/// Calls `forward` and drops what it saved. `replay` must do the same again, given the same `arguments`.
void run_recomputed(TensorList arguments, const std::function<void()>& forward,
                    std::function<void(TensorList)> replay);

// A tensor argument of recompute is saved like an operator's, and only its place is kept. Others are copied.
struct TensorPlace {
  size_t index;
};

template <class T>
auto keep_argument(const T& argument, std::vector<Tensor>& tensors) {
  static_assert(!std::is_base_of_v<IntArrayRef, T> && !std::is_same_v<T, TensorList>,
                "a borrowed list would be gone before the replay; pass a std::vector");
  if constexpr (std::is_same_v<T, Tensor>) {
    tensors.push_back(argument);
    return TensorPlace{tensors.size() - 1};
  } else {
    return argument;
  }
}

template <class T>
const auto& restore_argument(const T& kept, TensorList tensors) {
  if constexpr (std::is_same_v<T, TensorPlace>) {
    return tensors[kept.index];
  } else {
    return kept;
  }
}

}  // namespace detail

namespace autograd {

/// For a scope, each tensor that this thread saves for backward goes through `pack`, and the graph keeps the
/// result in its place. Whenever backward needs the tensor, `unpack` turns that result back into one of the
/// same shape, dtype and device. Both run without gradients. Of nested guards, the innermost applies.
class SavedTensorsHooksGuard {
 public:
  using Pack = std::function<Value(const Tensor&)>;
  using Unpack = std::function<Tensor(const Value&)>;

  [[nodiscard]] SavedTensorsHooksGuard(Pack pack, Unpack unpack);
  SavedTensorsHooksGuard(const SavedTensorsHooksGuard&) = delete;
  SavedTensorsHooksGuard& operator=(const SavedTensorsHooksGuard&) = delete;
  ~SavedTensorsHooksGuard();

 private:
  std::unique_ptr<detail::Watcher> watcher_;
};

/// Returns `function(args...)`, but frees the activations that it saved, and calls it again in the backward
/// pass to get them back. The replay draws the same random numbers, and its writes to tensors from outside,
/// such as batch norm's statistics, do not last.
///
/// The function is copied; a module, which cannot be, is referred to. Whatever it refers to must stay where
/// it is until the backward pass.
template <class Function, class... Args>
auto recompute(Function&& function, const Args&... args) {
  using Plain = std::decay_t<Function>;
  constexpr bool kCopied = std::is_copy_constructible_v<Plain>;
  static_assert(kCopied || std::is_lvalue_reference_v<Function>, "the function must outlive this call");
  using Held = std::conditional_t<kCopied, Plain, std::reference_wrapper<std::remove_reference_t<Function>>>;

  std::optional<std::decay_t<std::invoke_result_t<Function&, const Args&...>>> result;
  std::vector<Tensor> tensors;
  std::tuple<decltype(detail::keep_argument(args, tensors))...> kept{detail::keep_argument(args, tensors)...};
  detail::run_recomputed(
      tensors, [&] { result.emplace(function(args...)); },
      [held = Held(function), kept = std::move(kept)](TensorList saved) {
        Held fresh = held;  // a mutable function starts each replay as it started the forward pass
        std::apply([&](const auto&... each) { fresh(detail::restore_argument(each, saved)...); }, kept);
      });
  return *std::move(result);
}

/// Whether this thread is inside a replay of recompute. Guard side effects in plain C++ with it.
bool is_recomputing();

}  // namespace autograd
}  // namespace tenon
