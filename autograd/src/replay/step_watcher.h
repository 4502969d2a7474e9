// What a captured step does to the tensors that outlive it. See Note [Capture].
#pragma once

#include <map>

#include "autograd/src/call/watcher.h"
#include "core/src/device/capture.h"

namespace tenon::detail {

/// Makes `capture` this thread's for a scope. Afterwards all versions and gradients are as they were before.
class StepWatcher final : public Watcher {
 public:
  explicit StepWatcher(Capture& capture);
  ~StepWatcher() override;

  /// The step has succeeded, and its temporaries are gone. Leaves the checks and effects for its replays.
  void finish();
  bool has_seen_gradients() const { return !gradients_.empty(); }

  /// Call these during a capture, before adding to a gradient or dropping it.
  static void before_accumulating(const Ref<GradSink>& sink);
  static void before_clearing_gradient(const Tensor& tensor);

  void before_call(const OperatorRecord& op, const Call& call) override;
  void before_read(const Tensor& tensor) override;
  void before_write(const Tensor& tensor) override;

 private:
  /// Memory from outside the step. Holding it keeps the graph's addresses valid.
  struct Outside {
    Ref<Storage> storage;
    uint64_t version;
    std::string description;
    /// The leaf that owns it, if that requires grad.
    Tensor weight = {};
    uint64_t writes = 0;

    void check() const;
  };

  struct Gradient {
    Ref<GradSink> sink;
    Tensor before;
    /// The step drops whatever it finds there.
    bool cleared;
    Tensor after = {};

    void check() const;
  };

  Capture& capture_;
  std::map<uint64_t, Outside> outside_;  // by serial
  std::map<const GradSink*, Gradient> gradients_;
};

}  // namespace tenon::detail
