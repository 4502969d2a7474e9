// The operators of a Mixture of Experts; docs/moe.md shows them together. T counts tokens, E experts, k a
// token's choices and N the permuted rows.
#pragma once

#include <optional>
#include <vector>

#include "tenon/tensor.h"

namespace tenon::moe {

/// Which choices a Routing drops, and whether it pads.
struct RoutingOptions {
  /// The most tokens that one expert takes. The other choices of it are dropped.
  std::optional<int64_t> capacity = {};
  /// One for each choice, usually its probability: a full expert keeps the highest. Without them, and in a
  /// tie, it keeps the earliest tokens.
  OptionalTensor priorities = {};
  /// Fills each expert's rows up to `capacity` with zeros that belong to no token, so that N is fixed.
  bool pad = false;
  /// The id that stands for no expert, beside -1. Megatron uses INT64_MAX, and Hugging Face E.
  int64_t dropped_id = -1;
};

/// The index that another library's permute returns and its unpermute takes.
enum class IndexLayout : uint8_t {
  MegatronIndices,           ///< int64 [N], each row's slot; with padding [E,capacity], each row's token
  MegatronMap,               ///< int64 [N], each row's token
  TransformerEngineIndices,  ///< int32 [k*T], the row of choice j of token t at j*T+t, or -1
  TransformerEngineMap,      ///< int32 [T,2E+1], a token's rows, from E their experts, and last how many
  AscendIndices,             ///< int32 [T*k], each slot's row, or -1
  AscendMap,                 ///< int32 [N], the rows sorted by token; with padding, each row's token
};

/// Where each token's copies lie once they are grouped by expert: by expert, then token, then choice. Choice
/// j of token t is slot `t * k + j`. It never changes, and is cheap to copy.
class Routing {
 public:
  /// From integer ids [T,k], or [T] for one choice a token. An id of -1 is a dropped choice.
  static Routing from_indices(const Tensor& expert_ids, int64_t num_experts,
                              const RoutingOptions& options = {});
  /// From a bool mask [T,E]. Each token then has E choices, of which the false ones count as dropped.
  static Routing from_map(const Tensor& mask, const RoutingOptions& options = {});

  /// T, k, E and N.
  int64_t num_tokens() const { return slot_rows_.size(0); }
  int64_t num_choices() const { return slot_rows_.size(1); }
  int64_t num_experts() const { return std::ssize(offsets_) - 1; }
  int64_t num_rows() const { return offsets_.back(); }
  Device device() const { return slot_rows_.device(); }

  /// int64 [E]: the tokens that each expert takes. Padding does not count.
  Tensor counts() const { return counts_.clone(); }
  /// int64 [E+1]: expert e has the rows from `offsets[e]` up to `offsets[e + 1]`.
  Tensor offsets() const;
  /// The same numbers, without waiting for a device.
  IntArrayRef host_offsets() const { return offsets_; }

  /// int64 [N]: each row's expert, token and slot. Padding has the token and the slot -1.
  Tensor row_experts() const;
  Tensor row_tokens() const;
  Tensor row_slots() const { return row_slots_.clone(); }
  /// int64 [T,k]: each slot's row and expert, or -1 if it was dropped.
  Tensor slot_rows() const { return slot_rows_.clone(); }
  Tensor slot_experts() const;

  /// bool [T,E]. Throws if a token has one expert twice, which a map cannot say.
  Tensor to_map() const;
  /// In these layouts padding names tokens that the expert did not take, whose probability must be 0.
  Tensor to_layout(IndexLayout layout) const;

 private:
  friend Tensor permute(const Tensor&, const Routing&);
  friend Tensor unpermute(const Tensor&, const Routing&, const OptionalTensor&);

  Routing(Tensor ids, int64_t num_experts, const RoutingOptions& options, bool is_map);

  Tensor row_slots_;
  Tensor slot_rows_;
  Tensor counts_;
  std::vector<int64_t> offsets_;
  bool is_map_;
  bool padded_;
};

/// [T,H] to [N,H]: a copy of each token for each expert that takes it.
Tensor permute(const Tensor& tokens, const Routing& routing);

/// [N,H] to [T,H]: the sum of each token's rows, each times its probability if there are any. `probs` has the
/// shape of the ids or the map, and any floating-point dtype. A token that no expert took gives zeros.
Tensor unpermute(const Tensor& rows, const Routing& routing, const OptionalTensor& probs = {});

/// [N,in] to [N,out]: `linear` of each expert's rows with its own weights [E,out,in] and bias [E,out].
Tensor grouped_linear(const Tensor& rows, const Tensor& weights, const Routing& routing,
                      const OptionalTensor& bias = {});

}  // namespace tenon::moe
