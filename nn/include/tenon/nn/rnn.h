// Elman's recurrent network, whose next state is `nonlinearity(W_ih x + b_ih + W_hh h + b_hh)`. Shapes,
// state dict keys and initialisation follow the same rules as a GRU's.
#pragma once

#include <string>
#include <tuple>

#include "tenon/nn/packed_sequence.h"
#include "tenon/nn/recurrent.h"

namespace tenon::nn {

struct RNNCellOptions {
  bool bias = true;
  /// "tanh" or "relu".
  std::string nonlinearity = "tanh";
};

/// One step. Takes an input [N, input_size] and a state h [N, hidden_size], and returns the next state. N may
/// be omitted.
struct RNNCell : RecurrentCellBase {
  std::string nonlinearity;

  RNNCell(int64_t input_size, int64_t hidden_size, const RNNCellOptions& options = {});
  Tensor operator()(const Tensor& input, const OptionalTensor& hx = {}) const;
  std::string extra_repr() const override;
};

/// `nonlinearity` is "tanh" or "relu". The others are as in RecurrentOptions.
struct RNNOptions {
  int64_t num_layers = 1;
  std::string nonlinearity = "tanh";
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;
  bool bidirectional = false;
};

/// Runs over an input [L, N, input_size]. Returns the last layer's h at every step,
/// [L, N, directions * hidden_size], and the final h, [layers * directions, N, hidden_size].
struct RNN : RecurrentBase {
  std::string nonlinearity;

  RNN(int64_t input_size, int64_t hidden_size, const RNNOptions& options = {});
  std::tuple<Tensor, Tensor> operator()(const Tensor& input, const OptionalTensor& hx = {}) const;
  std::tuple<PackedSequence, Tensor> operator()(const PackedSequence& input,
                                                const OptionalTensor& hx = {}) const;
};

}  // namespace tenon::nn
