// What holds for the operators that a fused function calls.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "autograd/src/call/anomaly.h"
#include "autograd/src/call/watcher.h"
#include "core/src/profiler/profile_log.h"

namespace tenon::fusion {

/// For a scope, arithmetic among C++ numbers gives a number again, in double precision. Without this,
/// `x * (1 - beta)` would round its factor to float32 even for a float64 `x`.
class NumberArithmetic final : detail::Interceptor {
  bool intercept(const Operator& op, const detail::Call& call, detail::Outputs* outputs) override;

  bool is_among_numbers_ = false;
};

/// The storages that a trace has made, as ranges of their serial numbers.
using OwnStorages = std::vector<std::pair<uint64_t, uint64_t>>;

/// For a scope, refuses each call that a program could not repeat, and keeps the calls from the thread's
/// older interceptors and watchers.
class FusionRules final : detail::HideWatchers, detail::Watcher, detail::Interceptor {
 public:
  enum class Direction : uint8_t { Forward, Backward };

  /// Adds to `own` the storages that the scope makes. `inputs` must not be written to.
  FusionRules(Direction direction, OwnStorages& own, const std::vector<Tensor>& inputs);
  ~FusionRules() override;

  /// Throws if `tensor` comes from outside the function.
  void check_not_captured(const Tensor& tensor) const;
  void note_use(const Tensor& tensor);
  /// How gradients flow, which the terms do not show: `x.detach()` has the term of `x`. For each tensor that
  /// an operator read, it says which one of the trace that is, and whether it requires grad.
  const std::string& fingerprint() const { return fingerprint_; }
  /// Whether the backward pass runs a user's rule or hook, which may read what the forward pass did not.
  bool has_custom_backward() const;

 private:
  bool intercept(const Operator& op, const detail::Call& call, detail::Outputs* outputs) override;
  void before_host_read(const Tensor& tensor, detail::HostRead how) override {
    if (how == detail::HostRead::Item) check_not_captured(tensor);
  }
  void check_call(const Operator& called, const detail::Call& call);
  void before_read(const Tensor& tensor) override { check_not_captured(tensor); }
  void before_write(const Tensor& tensor) override;
  void recorded(const detail::Ref<detail::Node>& node) override { nodes_.push_back(node); }

  Direction direction_;
  OwnStorages& own_;
  const std::vector<Tensor>& inputs_;
  std::string fingerprint_;
  detail::SmallVector<detail::Ref<detail::Node>, 16> nodes_;
  detail::SmallVector<const detail::OperatorRecord*, 32> built_ins_called_;
  detail::PauseProfile unprofiled_;
  detail::InsideOperator unchecked_;
};

}  // namespace tenon::fusion
