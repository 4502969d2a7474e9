// Batches of sequences of different lengths, for RNN, LSTM and GRU. A recurrent layer never sees their
// padding, so its final state and its reverse direction belong to each sequence's own last step.
#pragma once

#include <optional>
#include <tuple>

#include "tenon/tensor.h"

namespace tenon::nn {

struct GRU;
struct LSTM;

/// The steps of N sequences, without padding.
struct PackedSequence {
  /// [steps, ...]: the first step of every sequence, then the second step of those that have one, and so on.
  /// At each step the longest sequence comes first.
  Tensor data;
  /// How many sequences have each step, as int64 on the CPU.
  Tensor batch_sizes;
  /// The positions of the sequences in the caller's batch from the longest to the shortest, and the inverse
  /// of that permutation. Both are undefined if the batch was in that order.
  Tensor sorted_indices = {};
  Tensor unsorted_indices = {};
};

/// Packs the first `lengths[n]` steps of each sequence n of `input`, which is [L,N,...], or [N,L,...] with
/// `batch_first`. The lengths must be positive, and with `enforce_sorted` they must not increase.
PackedSequence pack_padded_sequence(const Tensor& input, IntArrayRef lengths, bool batch_first = false,
                                    bool enforce_sorted = true);
PackedSequence pack_padded_sequence(const Tensor& input, const Tensor& lengths, bool batch_first = false,
                                    bool enforce_sorted = true);

/// Packs a list of sequences, each [length, ...].
PackedSequence pack_sequence(TensorList sequences, bool enforce_sorted = true);

/// The inverse of pack_padded_sequence. Returns the sequences in their original order, padded to the longest
/// length or to `total_length`, and their lengths as int64 on the CPU.
std::tuple<Tensor, Tensor> pad_packed_sequence(const PackedSequence& sequence, bool batch_first = false,
                                               double padding_value = 0,
                                               std::optional<int64_t> total_length = {});

/// Run a layer over packed sequences. The states are in the original order of the batch.
std::tuple<PackedSequence, std::tuple<Tensor, Tensor>> run_packed(const LSTM& lstm,
                                                                  const PackedSequence& input,
                                                                  const std::tuple<Tensor, Tensor>& hx = {});
std::tuple<PackedSequence, Tensor> run_packed(const GRU& gru, const PackedSequence& input,
                                              const OptionalTensor& hx = {});

}  // namespace tenon::nn
