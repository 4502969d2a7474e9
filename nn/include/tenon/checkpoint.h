// Saves a whole training run in one file, and resumes from that file. See docs/files.md.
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

/// One named part of a checkpoint, such as a model or an optimizer. The name must not contain a dot. A
/// RunPart refers to its object, which must outlive the RunPart.
class RunPart {
 public:
  RunPart(std::string name, nn::Module& module);
  /// Accepts any type with `state_dict` and `load_state_dict`, such as an optimizer, a scheduler, a loader, a
  /// GradScaler or a type of your own.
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
  /// Creates the function that undoes a failed load. If this member is empty, the earlier
  /// state is loaded instead.
  std::function<std::function<void()>()> make_undo_;
  nn::Module* module_ = nullptr;
  const optim::Optimizer* optimizer_ = nullptr;
  Generator* generator_ = nullptr;
};

using RunParts = std::vector<RunPart>;

/// Saves `parts` and the state of the default generator. `settings` holds anything else that identifies the
/// run, such as command-line flags; load_checkpoint checks that they match. Identical runs give identical
/// files, and an existing file survives any failure.
///
/// All ranks of `group` must call this function together. The file holds rank 0's parts, with sharded
/// state gathered from all ranks, and also every value in which another rank differs. Any number of
/// ranks can load the file.
void save_checkpoint(const std::string& path, const RunParts& parts, const Metadata& settings = {},
                     const distributed::Group& group = {});

/// Restores `parts` and the default generator. Throws an error that names the problem if the file is damaged,
/// has a newer format, or holds different parts or settings. In that case nothing has changed on any rank.
void load_checkpoint(const std::string& path, const RunParts& parts, const Metadata& settings = {},
                     const distributed::Group& group = {});

}  // namespace tenon
