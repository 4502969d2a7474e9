// Running recurrent layers of any kind, over one step, padded sequences or packed sequences.
#pragma once

#include <utility>
#include <vector>

#include "tenon/nn/packed_sequence.h"
#include "tenon/nn/recurrent.h"

namespace tenon::nn::recurrent {

/// What a cell carries from step to step is at least float32, and so are its gates. In 16 bits a forget gate
/// of 0.999 would round to 1, and small additions to the state would be lost.
struct State {
  Tensor h;
  Tensor c;  ///< defined only in an LSTM
};

/// A kind of cell. What the input adds to the gates does not depend on the state, so one product finds that
/// for a whole sequence.
struct Cell {
  int64_t gates;
  /// The nonlinearity of a cell with one gate.
  Tensor (Tensor::*activation)() const = nullptr;
};
inline constexpr Cell kLstm = {4};
inline constexpr Cell kGru = {3};

const char* name_for(int64_t gates);

/// Outputs have the dtype of the input, and so has an h that remembers nothing by itself.
Tensor as_output(const Tensor& h, const Tensor& input);

State run_step(const Cell& cell, const RecurrentCellBase& module, const Tensor& input, const State& given);
std::pair<Tensor, State> run_layers(const Cell& cell, const RecurrentBase& module, const Tensor& input,
                                    const State& given);
std::pair<PackedSequence, State> run_layers(const Cell& cell, const RecurrentBase& module,
                                            const PackedSequence& input, const State& given);

/// The batch size at each step. Throws unless the members of `sequence` agree with each other.
std::vector<int64_t> checked_batch_sizes(const PackedSequence& sequence);

}  // namespace tenon::nn::recurrent
