// LSTM and GRU modules, for whole sequences and for single steps. An omitted initial state is zeros.
//
// With 16-bit inputs, the part of the state that accumulates over time stays float32: c in
// an LSTM, and h in a GRU.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "tenon/nn/module.h"
#include "tenon/nn/packed_sequence.h"

namespace tenon::nn {

/// The parameters of one cell. The gates lie along the first dimension in PyTorch's order: input, forget,
/// cell and output for an LSTM; reset, update and new for a GRU.
struct RecurrentWeights {
  Parameter weight_ih;
  Parameter weight_hh;
  Parameter bias_ih;
  Parameter bias_hh;
  Parameter weight_hr;  ///< only in an LSTM with `proj_size`
};

struct RecurrentCellOptions {
  bool bias = true;
};

/// The common base of LSTMCell and GRUCell. Every parameter is initialised uniformly within
/// ±1 / sqrt(hidden_size).
struct RecurrentCellBase : Module, RecurrentWeights {
  int64_t input_size;
  int64_t hidden_size;
  TENON_FIELDS(weight_ih, weight_hh, bias_ih, bias_hh)

  void reset_parameters();
  std::string extra_repr() const override;

 protected:
  RecurrentCellBase(int64_t gates, int64_t input_size, int64_t hidden_size, bool bias);
};

/// One step of an LSTM. Takes an input [N, input_size] and a state (h, c), each [N, hidden_size], and returns
/// the next state. N may be omitted.
struct LSTMCell : RecurrentCellBase {
  LSTMCell(int64_t input_size, int64_t hidden_size, const RecurrentCellOptions& options = {});
  std::tuple<Tensor, Tensor> operator()(const Tensor& input, const std::tuple<Tensor, Tensor>& hx = {}) const;
};

/// One step of a GRU. Takes an input [N, input_size] and a state h [N, hidden_size], and returns the next
/// state. N may be omitted.
struct GRUCell : RecurrentCellBase {
  GRUCell(int64_t input_size, int64_t hidden_size, const RecurrentCellOptions& options = {});
  Tensor operator()(const Tensor& input, const OptionalTensor& hx = {}) const;
};

struct RecurrentOptions {
  int64_t num_layers = 1;
  bool bias = true;
  /// If true, the input and the output are [N,L,...] instead of [L,N,...]. The states'
  /// shapes are not affected.
  bool batch_first = false;
  /// The probability of the dropout that is applied between layers.
  double dropout = 0;
  bool bidirectional = false;
  /// For an LSTM: if positive, h is projected to this size.
  int64_t proj_size = 0;
};
using LSTMOptions = RecurrentOptions;
using GRUOptions = RecurrentOptions;

/// The common base of LSTM and GRU. The parameters are initialised as in RecurrentCellBase.
struct RecurrentBase : Module, RecurrentOptions {
  int64_t input_size;
  int64_t hidden_size;
  /// The weights of each layer, with the forward direction before the reverse one. Their state dict keys are
  /// PyTorch's, such as `weight_ih_l0_reverse`.
  std::vector<RecurrentWeights> all_weights;

  void reset_parameters();
  std::string extra_repr() const override;

 protected:
  RecurrentBase(int64_t gates, int64_t input_size, int64_t hidden_size, const RecurrentOptions& options);

 private:
  static void list_weights(Module& module, detail::Fields& fields);

  detail::FieldRegistration registration_{*this, list_weights};
};

/// Runs an LSTM over an input [L, N, input_size]. Returns the last layer's h at every step,
/// [L, N, directions * H], and the final state. H is `proj_size` if that is positive, and otherwise
/// `hidden_size`. A state is (h, c), where h is [layers * directions, N, H] and c is [layers * directions, N,
/// hidden_size]. For an unbatched input, omit N from every shape.
struct LSTM : RecurrentBase {
  LSTM(int64_t input_size, int64_t hidden_size, const LSTMOptions& options = {});
  std::tuple<Tensor, std::tuple<Tensor, Tensor>> operator()(const Tensor& input,
                                                            const std::tuple<Tensor, Tensor>& hx = {}) const;
  auto operator()(const PackedSequence& input, const std::tuple<Tensor, Tensor>& hx = {}) const {
    return run_packed(*this, input, hx);
  }
};

/// Runs a GRU over an input [L, N, input_size]. Returns the last layer's h at every step,
/// [L, N, directions * hidden_size], and the final h, [layers * directions, N, hidden_size]. For an unbatched
/// input, omit N from every shape.
struct GRU : RecurrentBase {
  GRU(int64_t input_size, int64_t hidden_size, const GRUOptions& options = {});
  std::tuple<Tensor, Tensor> operator()(const Tensor& input, const OptionalTensor& hx = {}) const;
  auto operator()(const PackedSequence& input, const OptionalTensor& hx = {}) const {
    return run_packed(*this, input, hx);
  }
};

}  // namespace tenon::nn
