// LSTM and GRU, over whole sequences and as single steps. A state that is left out starts as zeros.
//
// With 16-bit inputs, the part of the state that remembers is float32: an LSTM's c, and a GRU's h.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "tenon/nn/module.h"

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

/// What LSTMCell and GRUCell share. Every parameter starts uniform within 1 / sqrt(hidden_size) of 0.
struct RecurrentCellBase : Module, RecurrentWeights {
  int64_t input_size;
  int64_t hidden_size;
  TENON_FIELDS(weight_ih, weight_hh, bias_ih, bias_hh)

  void reset_parameters();
  std::string extra_repr() const override;

 protected:
  RecurrentCellBase(int64_t gates, int64_t input_size, int64_t hidden_size, bool bias);
};

/// From an input [N, input_size] and a state (h, c), each [N, hidden_size], to the next state. N may be left
/// out.
struct LSTMCell : RecurrentCellBase {
  LSTMCell(int64_t input_size, int64_t hidden_size, const RecurrentCellOptions& options = {});
  std::tuple<Tensor, Tensor> operator()(const Tensor& input, const std::tuple<Tensor, Tensor>& hx = {}) const;
};

/// The same with a state of h alone.
struct GRUCell : RecurrentCellBase {
  GRUCell(int64_t input_size, int64_t hidden_size, const RecurrentCellOptions& options = {});
  Tensor operator()(const Tensor& input, const OptionalTensor& hx = {}) const;
};

struct RecurrentOptions {
  int64_t num_layers = 1;
  bool bias = true;
  /// Whether the input and the output are [N,L,...]. The states keep their layout.
  bool batch_first = false;
  /// Applied between layers.
  double dropout = 0;
  bool bidirectional = false;
  /// For an LSTM: if positive, h is projected to this size.
  int64_t proj_size = 0;
};
using LSTMOptions = RecurrentOptions;
using GRUOptions = RecurrentOptions;

/// What LSTM and GRU share. The parameters start as those of the cells do.
struct RecurrentBase : Module, RecurrentOptions {
  int64_t input_size;
  int64_t hidden_size;
  /// Layer by layer, forward before reverse. Their keys are PyTorch's, such as `weight_ih_l0_reverse`.
  std::vector<RecurrentWeights> all_weights;

  void reset_parameters();
  std::string extra_repr() const override;

 protected:
  RecurrentBase(int64_t gates, int64_t input_size, int64_t hidden_size, const RecurrentOptions& options);

 private:
  static void list_weights(Module& module, detail::Fields& fields);

  detail::FieldRegistration registration_{*this, list_weights};
};

/// Takes [L, N, input_size], and gives the last layer's h at each step, [L, N, directions x size of h], and
/// the final state. A state is (h, c), each [layers x directions, N, its size]. N may be left out everywhere.
struct LSTM : RecurrentBase {
  LSTM(int64_t input_size, int64_t hidden_size, const LSTMOptions& options = {});
  std::tuple<Tensor, std::tuple<Tensor, Tensor>> operator()(const Tensor& input,
                                                            const std::tuple<Tensor, Tensor>& hx = {}) const;
};

/// The same with a state of h alone.
struct GRU : RecurrentBase {
  GRU(int64_t input_size, int64_t hidden_size, const GRUOptions& options = {});
  std::tuple<Tensor, Tensor> operator()(const Tensor& input, const OptionalTensor& hx = {}) const;
};

}  // namespace tenon::nn
