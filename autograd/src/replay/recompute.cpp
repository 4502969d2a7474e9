// Recomputation of activations.
//
// The forward pass records its graph as usual, so every result keeps its gradient, returned or not. Then the
// saved tensors that it made itself are dropped; those from outside would stay alive anyway. The first time
// that backward asks for one, the function runs again, and the saved tensors of that second graph, matched
// by position, refill them all. The second graph is then thrown away.

#include "recompute.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "autograd/src/call/watcher.h"
#include "autograd/src/graph/nesting.h"
#include "core/src/random/random_tape.h"
#include "core/src/tensor/raw_tensor.h"
#include "tenon/autocast.h"
#include "tenon/saved_tensors.h"

namespace tenon {
namespace detail {
namespace {

constexpr std::string_view kName = "recompute";

constinit thread_local bool replaying = false;
constinit thread_local int nested_runs = 0;

Storage& storage_of(const Tensor& tensor) { return *tensor.impl().storage; }

// A hash of a few elements from all over a CPU tensor. Kernels repeat to the bit, so it shows at almost no
// cost when a replay computed something else. Reading another device's memory would stall it.
uint64_t fingerprint(const Tensor& tensor) {
  constexpr int64_t kSamples = 128;
  constexpr uint64_t kOddMultiplier = 0x9E3779B97F4A7C15;
  uint64_t hash = 0;
  for (int64_t i = 0; tensor.is_cpu() && i < std::min(tensor.numel(), kSamples); ++i) {
    auto index =
        static_cast<int64_t>(tensor.numel() <= kSamples ? i : (i * kOddMultiplier >> 8) % tensor.numel());
    int64_t offset = 0;
    for (size_t d = tensor.sizes().size(); d-- > 0; index /= tensor.sizes()[d]) {
      offset += index % tensor.sizes()[d] * tensor.strides()[d];
    }
    uint64_t bits = 0;
    std::memcpy(&bits, host_bytes(tensor) + offset * tensor.element_size(), tensor.element_size());
    hash = (hash ^ hash >> 32 ^ bits) * kOddMultiplier;
  }
  return hash;
}

Ref<Storage> copy_of(const Ref<Storage>& storage) {
  const int64_t size = storage->size_bytes();
  const Tensor copy = detail::copy_of(Tensor(Ref<TensorImpl>::make(storage, kUInt8, size, int64_t{1}, 0)));
  storage_of(copy).set_version(storage->version());
  return copy.impl().storage;
}

// Memory from outside that the function writes, and a copy that stands in for it.
struct Overwritten {
  Ref<Storage> storage;
  Ref<Storage> copy;
};

// What one run of the function did that the other must do too.
struct Step {
  std::string_view name;
  SmallVector<OutputInfo, 1> outputs;
};

class Segment;

// A saved tensor that is not there. Its segment's mutex guards `refill`.
struct Dropped final : PackedTensor {
  Dropped(Ref<Segment> owner, size_t step, size_t slot, const Tensor& value);
  ~Dropped() override;
  Tensor unpack() override;
  void after_use() override;

  Ref<Segment> segment;
  size_t index;  // among the segment's
  size_t step;   // its node, among those of a run
  size_t slot;   // among that node's saved tensors
  OutputInfo info;
  uint64_t hash;
  SavedTensor refill;
};

// Collects the nodes of one run of the function.
class Run : public Watcher {
 public:
  void recorded(const Ref<Node>& node) final { nodes.push_back(node); }

  void before_recorded_write(const Tensor& tensor) final {
    TENON_CHECK(made(tensor),
                "inside recompute, a tensor from outside the function cannot be changed in place, since "
                "backward runs the function again and needs the original values; write to a clone");
  }

  std::vector<Ref<Node>> nodes;
  std::map<uint64_t, Overwritten> overwritten;  // by serial
};

// The forward pass notes the state of all that it touches from outside.
class FirstRun final : public Run {
 public:
  void before_read(const Tensor& tensor) override {
    if (!made(tensor)) versions.try_emplace(storage_of(tensor).serial(), storage_of(tensor).version());
  }
  void before_write(const Tensor& tensor) override {
    const Ref<Storage>& storage = tensor.impl().storage;
    if (made(tensor) || overwritten.contains(storage->serial())) return;
    overwritten[storage->serial()] = {storage, copy_of(storage)};
  }

  std::map<uint64_t, uint64_t> versions;  // by serial
};

// A replay meets that state again, and its writes go to copies.
class Replay final : public Run {
 public:
  explicit Replay(const std::map<uint64_t, uint64_t>& versions) : versions_(versions) {}
  ~Replay() override {
    replaying = was_replaying_;
    for (const auto& [serial, entry] : overwritten) entry.storage->swap_contents(*entry.copy);
  }

  void substitute(const Ref<Storage>& storage, const Ref<Storage>& contents) {
    const Overwritten& entry = overwritten[storage->serial()] = {storage, copy_of(contents)};
    storage->swap_contents(*entry.copy);
  }

  void before_read(const Tensor& tensor) override {
    const Storage& storage = storage_of(tensor);
    const auto first = versions_.find(storage.serial());
    TENON_CHECK(first == versions_.end() || first->second == storage.version() ||
                    overwritten.contains(storage.serial()),
                "a {} tensor of shape {} that the recomputed function reads was changed in place after the "
                "forward pass; make that change after backward, or change a clone",
                tensor.dtype(), tensor.sizes());
  }
  void before_write(const Tensor& tensor) override {
    const Ref<Storage>& storage = tensor.impl().storage;
    if (!made(tensor) && !overwritten.contains(storage->serial())) substitute(storage, storage);
  }

 private:
  const std::map<uint64_t, uint64_t>& versions_;
  bool was_replaying_ = std::exchange(replaying, true);
};

// One call of recompute. Its dropped tensors own it.
class Segment final : public RefCounted {
 public:
  // The arguments are saved in a node, so that hooks and an enclosing recompute treat them like any other.
  Segment(TensorList arguments, std::function<void(TensorList)> function)
      : function_(std::move(function)), arguments_(Ref<Node>::make(kName)) {
    for (const Tensor& argument : arguments) {
      arguments_->inputs.push_back(edge_of(argument));
      arguments_->saved.push_back(argument.defined() ? SavedTensor::of(alias(argument)) : SavedTensor());
    }
  }

  void run_forward(const std::function<void()>& forward) {
    const NestingLevel level(nested_runs, "calls of recompute");
    FirstRun run;
    {
      const RandomTape tape(RandomTape::Mode::Record, draws_);
      forward();
    }
    for (const Ref<Node>& node : run.nodes) {
      for (size_t slot = 0; slot < node->saved.size(); ++slot) {
        SavedTensor& saved = node->saved[slot];
        if (!saved.is_packable() || !run.made(saved.value)) continue;
        const auto dropped = Ref<Dropped>::make(Ref<Segment>::share(this), steps_.size(), slot, saved.value);
        dropped_.push_back(dropped.get());
        saved.replace_by(dropped.get());
      }
      steps_.push_back({node->name, node->outputs});
    }
    versions_ = std::move(run.versions);
    overwritten_ = std::move(run.overwritten);

    run.pass_on(arguments_);
    for (const Ref<Node>& node : run.nodes) run.pass_on(node);
  }

 private:
  friend struct Dropped;

  void replay() try {
    const NestingLevel level(nested_runs, "calls of recompute");
    const HideWatchers hidden;
    Replay run(versions_);
    for (const auto& [serial, entry] : overwritten_) run.substitute(entry.storage, entry.copy);
    const std::vector<Tensor> arguments = restore_arguments();
    {
      const AutoGradMode recording(true);
      const AutocastGuard autocast(autocast_dtype_);
      // A function that seeds the default generator must not seed the real one twice.
      const GeneratorGuard unused{Generator()};
      const RandomTape tape(RandomTape::Mode::Play, draws_);
      function_(arguments);
    }
    check_steps(run.nodes);
    refill(run.nodes);
    // The function may have left one of its tensors somewhere, which would keep all of these alive.
    for (const Ref<Node>& node : run.nodes) node->release_saved();
  } catch (...) {
    rethrow_in("recompute's replay");
  }

  // Each gets a node of its own, so that a hook that the function puts on it is not added twice.
  std::vector<Tensor> restore_arguments() const {
    std::vector<Tensor> arguments(arguments_->saved.size());
    for (size_t i = 0; i < arguments.size(); ++i) {
      const SavedTensor& saved = arguments_->saved[i];
      if (!saved.is_present()) continue;
      arguments[i] = alias(saved.read());
      if (saved.packed) saved.packed->after_use();
      if (arguments_->inputs[i]) pass_gradient_through(kName, arguments[i], arguments_->inputs[i]);
    }
    return arguments;
  }

  void check_steps(const std::vector<Ref<Node>>& nodes) const {
    const auto describe = [](std::string_view name, const SmallVector<OutputInfo, 1>& outputs) {
      return outputs.empty() ? std::string(name) : message("{} ({})", {name, outputs[0]});
    };
    for (size_t i = 0; i < std::max(steps_.size(), nodes.size()); ++i) {
      const bool in_first = i < steps_.size();
      const bool in_second = i < nodes.size();
      TENON_CHECK(in_first && in_second && steps_[i].name == nodes[i]->name &&
                      std::ranges::equal(steps_[i].outputs, nodes[i]->outputs),
                  "it differs from the forward pass, but the function must run the same operators each time: "
                  "recorded operator {} was {}, and is now {}",
                  i, in_first ? describe(steps_[i].name, steps_[i].outputs) : "none",
                  in_second ? describe(nodes[i]->name, nodes[i]->outputs) : "none");
    }
  }

  void refill(const std::vector<Ref<Node>>& nodes) {
    for (const Dropped* dropped : dropped_) {
      if (dropped == nullptr) continue;
      const Node& node = *nodes[dropped->step];
      const Tensor value = dropped->slot < node.saved.size() ? node.saved[dropped->slot].value : Tensor();
      TENON_CHECK(
          value.defined() && OutputInfo::of(value) == dropped->info && fingerprint(value) == dropped->hash,
          "it differs from the forward pass, but the function must compute the same values each time: "
          "recorded operator {}, {}, saved other values than before ({})",
          dropped->step, node.name, dropped->info);
    }
    for (Dropped* dropped : dropped_) {
      if (dropped == nullptr) continue;
      const SavedTensor& saved = nodes[dropped->step]->saved[dropped->slot];
      dropped->refill = {.value = saved.value, .version = saved.version};
    }
  }

  // Recursive, since a replay may let go of the last tensor that owns one of the first run's nodes.
  std::recursive_mutex mutex_;
  std::function<void(TensorList)> function_;
  Ref<Node> arguments_;
  Dtype autocast_dtype_ = autocast_dtype();
  std::vector<Draw> draws_;
  std::vector<Step> steps_;
  std::map<uint64_t, uint64_t> versions_;
  std::map<uint64_t, Overwritten> overwritten_;
  std::vector<Dropped*> dropped_;  // null once its node no longer wants it
};

Dropped::Dropped(Ref<Segment> owner, size_t step, size_t slot, const Tensor& value)
    : segment(std::move(owner)),
      index(segment->dropped_.size()),
      step(step),
      slot(slot),
      info(OutputInfo::of(value)),
      hash(fingerprint(value)) {}

Dropped::~Dropped() {
  const std::lock_guard lock(segment->mutex_);
  segment->dropped_[index] = nullptr;
}

Tensor Dropped::unpack() {
  const std::lock_guard lock(segment->mutex_);
  if (!refill.is_present()) segment->replay();
  return refill.read();
}

void Dropped::after_use() {
  const std::lock_guard lock(segment->mutex_);
  refill = {};
}

}  // namespace

constinit thread_local int recomputation_pauses = 0;

void run_recomputed(TensorList arguments, const std::function<void()>& forward,
                    std::function<void(TensorList)> replay) {
  if (!GradMode::is_enabled() || recomputation_pauses > 0) return forward();
  Ref<Segment>::make(arguments, std::move(replay))->run_forward(forward);
}

}  // namespace detail

bool autograd::is_recomputing() { return detail::replaying; }

}  // namespace tenon
