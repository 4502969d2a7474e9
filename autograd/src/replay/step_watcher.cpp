#include "step_watcher.h"

namespace tenon::detail {
namespace {

constinit thread_local StepWatcher* current = nullptr;

}  // namespace

StepWatcher::StepWatcher(Capture& capture) : capture_(capture) {
  current = this;
  active_capture = &capture;
}

StepWatcher::~StepWatcher() {
  current = nullptr;
  active_capture = nullptr;
  for (const auto& [serial, entry] : outside_) entry.storage->set_version(entry.version);
  for (const auto& [address, entry] : gradients_) {
    if (entry.sink->open) entry.sink->grad = entry.before;
  }
}

void StepWatcher::before_call(const OperatorRecord& op, const Call& call) {
  if (!op.traits.random) return;
  if (!op.name.starts_with("tenon::"))
    refuse_in_capture(
        "a custom random operator would get the same random numbers in every replay; call it outside the "
        "step, and pass the result in");
  for (const Call::Input& input : call.inputs) {
    if (input.tensor->defined() && input.tensor->device() != capture_.device())
      refuse_in_capture(
          "the operator draws random numbers on another device than the graph's; draw them outside the step, "
          "and pass them in");
  }
}

void StepWatcher::before_read(const Tensor& tensor) {
  if (made(tensor)) return;
  const Ref<Storage>& storage = tensor.impl().storage;
  const auto [entry, is_new] = outside_.try_emplace(storage->serial());
  if (is_new) entry->second = {storage, storage->version(), to_string(OutputInfo::of(tensor))};
  if (tensor.requires_grad() && tensor.is_leaf()) entry->second.weight = tensor;
}

void StepWatcher::before_write(const Tensor& tensor) {
  if (!made(tensor) && tensor.device() != capture_.device())
    refuse_in_capture(
        "the operator writes to a tensor on another device than the graph's, and a replay would not repeat "
        "that write; do the write outside the step");
  before_read(tensor);
}

void StepWatcher::before_accumulating(const Ref<GradSink>& sink) {
  current->gradients_.try_emplace(sink.get(), Gradient{sink, sink->grad, false});
}

void StepWatcher::before_clearing_gradient(const Tensor& tensor) {
  if (!tensor.requires_grad() || !state_of(tensor).sink) return;
  const Ref<GradSink>& sink = state_of(tensor).sink;
  current->gradients_.try_emplace(sink.get(), Gradient{sink, sink->grad, true});
}

void StepWatcher::Outside::check() const {
  const bool is_owned = weight.defined()
                            ? weight.impl().storage.get() == storage.get() && weight.impl().use_count() > 1
                            : storage->use_count() > 1;
  TENON_CHECK(is_owned,
              "a tensor that the step uses ({}) was replaced or freed, and a replay would use the old one; "
              "change it in place, or make a new Graph",
              description);
  TENON_CHECK(!weight.defined() || weight.requires_grad(),
              "a parameter ({}) was frozen after the capture; make a new Graph", description);
  TENON_CHECK(!storage->device().is_cpu() || storage->version() == version,
              "a CPU tensor that the step reads ({}) has changed since the capture, but its value is part of "
              "the graph; keep the tensor on the GPU, or pass it as an input",
              description);
}

void StepWatcher::Gradient::check() const {
  const Tensor& now = sink->grad;
  TENON_CHECK(
      cleared || (before.defined() ? now.defined() && now.is_alias_of(before) : !now.defined()),
      "the step {} a gradient of shape {} when it was captured, but that grad() has since been set, replaced "
      "or cleared, so a replay would be wrong; call zero_grad() in the step, or zero_grad(false) outside it",
      before.defined() ? "added to" : "made", sink->sizes);
}

void StepWatcher::finish() {
  auto outside = std::make_shared<std::vector<Outside>>();
  for (auto& [serial, entry] : outside_) {
    entry.writes = entry.storage->version() - entry.version;
    // The step may have made a leaf of its own over memory from outside.
    if (entry.weight.defined() && entry.weight.impl().use_count() == 1) entry.weight.reset();
    outside->push_back(entry);
  }
  auto gradients = std::make_shared<std::vector<Gradient>>();
  for (const auto& [address, entry] : gradients_) {
    if (!entry.sink->open) continue;
    gradients->push_back(
        {entry.sink, entry.cleared ? Tensor() : entry.before, entry.cleared, entry.sink->grad});
  }
  capture_.add_check([=] {
    for (const Gradient& entry : *gradients) entry.check();
    for (const Outside& entry : *outside) entry.check();
  });
  capture_.add_effect([=] {
    for (const Outside& entry : *outside) {
      if (entry.writes > 0) entry.storage->set_version(entry.storage->version() + entry.writes);
    }
    for (const Gradient& entry : *gradients) {
      entry.sink->grad = entry.after;
      // The step would have made a new tensor, where a replay overwrites the last one.
      if (entry.after.defined() && !entry.before.defined()) entry.after.impl().storage->bump_version();
    }
  });
}

}  // namespace tenon::detail
