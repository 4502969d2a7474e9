// Loads a large model while using little more memory than the model itself needs.
#pragma once

#include <string>

#include "tenon/nn/module.h"

namespace tenon {

struct LoadIntoOptions {
  /// Whether a missing or unexpected key is an error. A tensor on kMeta that the file lacks stays there.
  bool strict = true;
  /// The device to which the whole module moves. By default its tensors stay where they are, except that
  /// tensors on kMeta are allocated on the CPU.
  std::optional<Device> device = std::nullopt;
  /// Only the keys that start with this prefix are read, and the prefix is removed from them. For example,
  /// use "model." for a file that was saved as `{"model": state, "optimizer": ...}`.
  std::string prefix = {};
  /// The dtype to which the module's floating-point tensors are converted, as by Module::to, before they are
  /// filled. By default they keep their dtypes, whatever the file's are.
  std::optional<Dtype> dtype = std::nullopt;
};

/// Has the same effect as `module.load_state_dict(load(path))`, but validates the headers first and
/// then streams the values into the module. Only a read error, an allocation failure, or two
/// different copies of a tied weight that is quantised on the way can leave the module partly loaded.
nn::LoadResult load_into(nn::Module& module, const std::string& path, const LoadIntoOptions& options = {});

namespace detail {

class OnMetaScope {
 public:
  OnMetaScope();
  OnMetaScope(const OnMetaScope&) = delete;
  OnMetaScope& operator=(const OnMetaScope&) = delete;
  ~OnMetaScope();

 private:
  bool previous_;
};

}  // namespace detail

namespace nn {

using tenon::load_into;

/// Calls `build()` and returns its result. During the call, each Parameter that this thread creates is placed
/// on kMeta, so it takes no memory and no time to initialise. Buffers are created as usual, because a file
/// need not contain them.
template <class Build>
auto on_meta(Build&& build) {
  const tenon::detail::OnMetaScope scope;
  return build();
}

}  // namespace nn
}  // namespace tenon
