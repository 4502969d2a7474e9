// Saving a whole training run in one file, and going on from it. See docs/files.md.
#pragma once

#include <concepts>
#include <functional>
#include <string>
#include <vector>

#include "tenon/distributed/group.h"
#include "tenon/nn/module.h"
#include "tenon/optim/optimizer.h"

namespace tenon {

namespace detail {
struct CheckpointAccess;
}

/// Something that a run must keep, under a name without dots. It refers to the thing, which must outlive it.
class RunPart {
 public:
  RunPart(std::string name, nn::Module& module);
  /// An optimizer, a schedule, a loader, a scaler, or a type of your own.
  template <class T>
    requires(!std::derived_from<T, nn::Module>) &&
                requires(T& part) { part.load_state_dict(part.state_dict()); }
  RunPart(std::string name, T& part)
      : name_(std::move(name)),
        get_([&part] { return part.state_dict(); }),
        set_([&part](const StateDict& state) { part.load_state_dict(state); }) {
    if constexpr (std::derived_from<T, optim::Optimizer>) optimizer_ = &part;
    if constexpr (requires { part.make_undo(); }) make_undo_ = [&part] { return part.make_undo(); };
  }
  RunPart(std::string name, int64_t& number);
  RunPart(std::string name, double& number);
  RunPart(std::string name, Generator& generator);

 private:
  friend struct detail::CheckpointAccess;

  std::string name_;
  std::function<StateDict()> get_;
  std::function<void(const StateDict&)> set_;
  /// If it is empty, a load is undone by loading the earlier state.
  std::function<std::function<void()>()> make_undo_;
  nn::Module* module_ = nullptr;
  const optim::Optimizer* optimizer_ = nullptr;
  Generator* generator_ = nullptr;
};

using RunParts = std::vector<RunPart>;

/// Saves the parts and the state of the default generator. `settings` are whatever else makes it this run and
/// no other, such as flags. Equal runs give equal bytes, and an older file survives any failure.
///
/// All the ranks of `group` call it together. The file gets rank 0's parts, with what the ranks hold in parts
/// put together, and whatever is different on each other rank. Any number of ranks can load it.
void save_checkpoint(const std::string& path, const RunParts& parts, const Metadata& settings = {},
                     const distributed::Group& group = {});

/// Restores them. A damaged file, a newer format, other parts or other settings are refused by name, and then
/// nothing has changed on any rank.
void load_checkpoint(const std::string& path, const RunParts& parts, const Metadata& settings = {},
                     const distributed::Group& group = {});

}  // namespace tenon
