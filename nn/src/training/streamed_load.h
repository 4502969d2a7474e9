#pragma once

#include "core/src/io/stored_tensor.h"
#include "nn/src/module/module_state.h"

namespace tenon::nn {

/// Loads a module from those entries whose names start with `prefix`. They must outlive it. The constructor
/// checks everything and changes nothing.
class StreamedLoad {
 public:
  StreamedLoad(Module& module, const std::vector<detail::StoredTensor>& entries, const std::string& prefix,
               bool strict);

  const LoadResult& result() const { return result_; }
  /// Tensors on kMeta get memory on `device`.
  void run(Device device);

 private:
  const detail::StoredTensor* entry_behind(const Tensor& tensor) const;
  Tensor values_of(const Tensor& tensor) const;
  void compare_stored_copies() const;
  void give_memory(Device device) const;
  void move_into_module(StateDict& state, const std::string& prefix);

  Module* module_;
  /// A tensor on kMeta for each stored one. They are told by their storage, through any renaming or view.
  StateDict stand_ins_;
  std::map<const void*, const detail::StoredTensor*> entries_;
  std::vector<Translator> translators_;
  StateDict translated_;
  /// The key from which each of the module's tensors has been filled.
  std::map<const void*, std::string> filled_from_;
  LoadResult result_;
};

}  // namespace tenon::nn
