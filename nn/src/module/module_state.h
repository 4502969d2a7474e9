// What load_state_dict, load_into and checkpoints share.
#pragma once

#include "tenon/nn/module.h"

namespace tenon::nn {

/// The tensors of state_dict() under the module's own handles, by which tied ones can be told.
StateDict saved_tensors(const Module& module);

/// A module whose translate_state gets a turn.
struct Translator {
  std::string prefix;
  const Module* module;
  /// Whether it made new tensors, and did not only rename, drop or view the given ones.
  bool computes = false;
};

/// Each module before those inside it.
std::vector<Translator> translators_of(const Module& module);

struct FitOptions {
  bool strict;
  /// Or else the state's tensors stand in, on kMeta, for values that are still in a file.
  bool has_values;
};

/// Each key of `state` whose tensor is tied to that of an earlier key, after that earlier key.
std::vector<std::pair<std::string, std::string>> tied_keys(const StateDict& targets, const StateDict& state);

/// Throws unless the two copies of a tied tensor, or two matching parts of them, become the same values of
/// `dtype`.
void check_tied_copies(const std::pair<std::string, std::string>& keys, const Tensor& first,
                       const Tensor& second, Dtype dtype);

/// Translates `state` to the module's own layout, and then throws with every fault that it has.
LoadResult fit_state(const Module& module, StateDict& state, std::vector<Translator>& translators,
                     const FitOptions& options);

}  // namespace tenon::nn
