// Loading a large model with little more memory than it takes.
#pragma once

#include <string>

#include "tenon/nn/module.h"

namespace tenon {

struct LoadIntoOptions {
  /// Whether a missing or unexpected key is an error. A tensor on kMeta that the file lacks stays there.
  bool strict = true;
  /// Where the whole module goes. By default its tensors stay where they are, except that those on kMeta get
  /// memory on the CPU.
  std::optional<Device> device = std::nullopt;
  /// Only the keys that start with this are read, and it is taken off them. Give "model." for a file that was
  /// saved as `{"model": state, "optimizer": ...}`.
  std::string prefix = {};
};

/// The same as `module.load_state_dict(load(path))`, but it checks the headers and then streams the values.
/// Only a failure to read the disk or to allocate can leave the module partly loaded.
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

/// Returns `build()`, during which each new Parameter of this thread is put on kMeta, so that it takes no
/// memory and initialising it takes no time. Buffers are made as usual, since a file need not hold them.
template <class Build>
auto on_meta(Build&& build) {
  const tenon::detail::OnMetaScope scope;
  return build();
}

}  // namespace nn
}  // namespace tenon
