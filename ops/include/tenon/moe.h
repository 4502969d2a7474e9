// The operators of a Mixture of Experts; docs/moe.md shows how they fit together. In the shapes below, T is
// the number of tokens, H their width, E the number of experts, k the number of experts that each token
// chooses, and N the number of rows after `permute`.
#pragma once

#include <optional>
#include <vector>

#include "tenon/tensor.h"

namespace tenon::moe {

/// Which choices a Routing drops, and whether it pads.
struct RoutingOptions {
  /// The maximum number of tokens that one expert accepts. Further choices of that expert are dropped.
  std::optional<int64_t> capacity = {};
  /// One priority for each choice, usually its probability. An expert that is over capacity keeps the choices
  /// with the highest priorities. Without priorities, and in a tie, it keeps the earliest tokens.
  OptionalTensor priorities = {};
  /// Pads each expert's rows up to `capacity` with zero rows that belong to no token, so that N is fixed.
  bool pad = false;
  /// An id that marks a dropped choice, in addition to -1. Megatron uses INT64_MAX, and Hugging Face uses E.
  int64_t dropped_id = -1;
};

/// The formats of the index tensor that other libraries' permute functions return and their unpermute
/// functions take. Routing explains rows and slots.
enum class IndexLayout : uint8_t {
  MegatronIndices,           ///< int64 [N], each row's slot; with padding [E,capacity], each row's token
  MegatronMap,               ///< int64 [N], each row's token
  TransformerEngineIndices,  ///< int32 [k*T], the row of choice j of token t at j*T+t, or -1
  TransformerEngineMap,      ///< int32 [T,2E+1], per token: E columns of rows, E of experts, then the count
  AscendIndices,             ///< int32 [T*k], each slot's row, or -1
  AscendMap,                 ///< int32 [N], the rows sorted by token; with padding, each row's token
};

/// Describes where each token's copies go when they are grouped by expert. Each copy is one row, and the rows
/// are sorted by expert, then by token, then by choice. Choice j of token t is called slot `t * k + j`. A
/// Routing is immutable and cheap to copy.
class Routing {
 public:
  /// Builds a routing from integer expert ids [T,k], or [T] if each token has one choice. An id of -1
  /// marks a dropped choice.
  static Routing from_indices(const Tensor& expert_ids, int64_t num_experts,
                              const RoutingOptions& options = {});
  /// Builds a routing from a bool mask [T,E]. Each token then has E choices, and the false
  /// ones count as dropped.
  static Routing from_map(const Tensor& mask, const RoutingOptions& options = {});

  /// Return T, k, E and N, in that order.
  int64_t num_tokens() const { return slot_rows_.size(0); }
  int64_t num_choices() const { return slot_rows_.size(1); }
  int64_t num_experts() const { return std::ssize(offsets_) - 1; }
  int64_t num_rows() const { return offsets_.back(); }
  Device device() const { return slot_rows_.device(); }

  /// Returns the number of tokens that each expert accepts, as int64 [E]. Padding rows are not counted.
  Tensor counts() const { return counts_.clone(); }
  /// Returns int64 [E+1] offsets: expert e owns the rows from `offsets[e]` up to but
  /// excluding `offsets[e + 1]`.
  Tensor offsets() const;
  /// Returns the offsets from host memory, without waiting for the device.
  IntArrayRef host_offsets() const { return offsets_; }

  /// Return each row's expert, token or slot, as int64 [N]. The token and the slot of a padding row are -1.
  Tensor row_experts() const;
  Tensor row_tokens() const;
  Tensor row_slots() const { return row_slots_.clone(); }
  /// Return each slot's row or expert, as int64 [T,k]. A dropped slot has -1.
  Tensor slot_rows() const { return slot_rows_.clone(); }
  Tensor slot_experts() const;

  /// Returns a bool mask [T,E] of the experts that accept each token. Throws if a token has the same expert
  /// twice, which a mask cannot represent.
  Tensor to_map() const;
  /// Returns the index tensor in another library's format. In those formats, a padding row refers to a token
  /// that the expert did not accept, so the caller must give that token a probability of 0 for the expert.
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

/// Groups `tokens` [T,H] by expert, and returns rows [N,H]: one copy of each token for each
/// expert that accepts it.
Tensor permute(const Tensor& tokens, const Routing& routing);

/// Combines `rows` [N,H] into tokens [T,H] by summing each token's rows, weighted by `probs` if it is given.
/// `probs` has the shape of the ids or the mask that built the routing, and may have any floating-point
/// dtype. A token that no expert accepted gives zeros.
Tensor unpermute(const Tensor& rows, const Routing& routing, const OptionalTensor& probs = {});

/// Applies `linear` to each expert's part of `rows` [N,in], with that expert's slice of `weights` [E,out,in]
/// and `bias` [E,out]. Returns [N,out].
Tensor grouped_linear(const Tensor& rows, const Tensor& weights, const Routing& routing,
                      const OptionalTensor& bias = {});

}  // namespace tenon::moe
