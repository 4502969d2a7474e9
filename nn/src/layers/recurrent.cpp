#include "tenon/nn/recurrent.h"

#include <cmath>

#include "layer_support.h"
#include "recurrent_run.h"
#include "tenon/nn/rnn.h"

namespace tenon::nn {
namespace {

using namespace recurrent;

Cell elman_cell(const std::string& nonlinearity) {
  TENON_CHECK(nonlinearity == "tanh" || nonlinearity == "relu",
              "RNN: nonlinearity must be 'tanh' or 'relu', got '{}'", nonlinearity);
  return {1, nonlinearity == "tanh" ? &Tensor::tanh : &Tensor::relu};
}

RecurrentWeights new_weights(int64_t gates, int64_t input_size, int64_t hidden_size, int64_t proj_size,
                             bool bias) {
  TENON_CHECK(
      input_size > 0 && hidden_size > 0 && hidden_size <= INT32_MAX,
      "{}: input_size and hidden_size must be positive, and hidden_size must fit in 32 bits, got {} and {}",
      name_for(gates), input_size, hidden_size);
  RecurrentWeights w;
  w.weight_ih = Parameter(empty({gates * hidden_size, input_size}));
  w.weight_hh = Parameter(empty({gates * hidden_size, proj_size > 0 ? proj_size : hidden_size}));
  if (bias) w.bias_ih = Parameter(empty({gates * hidden_size}));
  if (bias) w.bias_hh = Parameter(empty({gates * hidden_size}));
  if (proj_size > 0) w.weight_hr = Parameter(empty({proj_size, hidden_size}));
  return w;
}

void initialise(const Module& module, int64_t hidden_size) {
  const double bound = 1 / std::sqrt(static_cast<double>(hidden_size));
  for (const Tensor& parameter : module.parameters()) parameter.detach().uniform_(-bound, bound);
}

}  // namespace

RecurrentCellBase::RecurrentCellBase(int64_t gates, int64_t input_size, int64_t hidden_size, bool bias)
    : RecurrentWeights(new_weights(gates, input_size, hidden_size, 0, bias)),
      input_size(input_size),
      hidden_size(hidden_size) {
  reset_parameters();
}

void RecurrentCellBase::reset_parameters() { initialise(*this, hidden_size); }

std::string RecurrentCellBase::extra_repr() const {
  return message("{}, {}", {input_size, hidden_size}) + setting_if(!bias_ih.defined(), "bias", text(false));
}

LSTMCell::LSTMCell(int64_t input_size, int64_t hidden_size, const RecurrentCellOptions& options)
    : RecurrentCellBase(kLstm.gates, input_size, hidden_size, options.bias) {}

std::tuple<Tensor, Tensor> LSTMCell::operator()(const Tensor& input,
                                                const std::tuple<Tensor, Tensor>& hx) const {
  const State next = run_step(kLstm, *this, input, {std::get<0>(hx), std::get<1>(hx)});
  return {reported(as_output(next.h, input)), next.c};
}

GRUCell::GRUCell(int64_t input_size, int64_t hidden_size, const RecurrentCellOptions& options)
    : RecurrentCellBase(kGru.gates, input_size, hidden_size, options.bias) {}

Tensor GRUCell::operator()(const Tensor& input, const OptionalTensor& hx) const {
  return reported(run_step(kGru, *this, input, {hx, {}}).h);
}

RecurrentBase::RecurrentBase(int64_t gates, int64_t input_size, int64_t hidden_size,
                             const RecurrentOptions& options)
    : RecurrentOptions(options), input_size(input_size), hidden_size(hidden_size) {
  const char* name = name_for(gates);
  TENON_CHECK(num_layers > 0, "{}: num_layers must be positive, got {}", name, num_layers);
  TENON_CHECK(dropout >= 0 && dropout <= 1, "{}: dropout must be from 0 to 1, got {}", name, dropout);
  TENON_CHECK(proj_size == 0 || gates == kLstm.gates, "{}: only an LSTM takes a proj_size", name);
  TENON_CHECK(proj_size == 0 || (proj_size > 0 && proj_size < hidden_size),
              "{}: proj_size must be from 0 to below hidden_size {}, got {}", name, hidden_size, proj_size);
  const int64_t directions = bidirectional ? 2 : 1;
  const int64_t output_size = directions * (proj_size > 0 ? proj_size : hidden_size);
  for (int64_t index = 0; index / directions < num_layers; ++index) {
    all_weights.push_back(
        new_weights(gates, index < directions ? input_size : output_size, hidden_size, proj_size, bias));
  }
  reset_parameters();
}

void RecurrentBase::list_weights(Module& module, detail::Fields& fields) {
  auto& self = static_cast<RecurrentBase&>(module);
  const size_t directions = self.bidirectional ? 2 : 1;
  for (size_t index = 0; index < self.all_weights.size(); ++index) {
    const std::string suffix =
        message("_l{}{}", {index / directions, index % directions == 0 ? "" : "_reverse"});
    RecurrentWeights& w = self.all_weights[index];
    detail::add_field(fields, "weight_ih" + suffix, w.weight_ih, false);
    detail::add_field(fields, "weight_hh" + suffix, w.weight_hh, false);
    detail::add_field(fields, "bias_ih" + suffix, w.bias_ih, false);
    detail::add_field(fields, "bias_hh" + suffix, w.bias_hh, false);
    detail::add_field(fields, "weight_hr" + suffix, w.weight_hr, false);
  }
}

void RecurrentBase::reset_parameters() { initialise(*this, hidden_size); }

std::string RecurrentBase::extra_repr() const {
  return message("{}, {}", {input_size, hidden_size}) +
         setting_if(proj_size != 0, "proj_size", text(proj_size)) +
         setting_if(num_layers != 1, "num_layers", text(num_layers)) +
         setting_if(!bias, "bias", text(false)) + setting_if(batch_first, "batch_first", text(true)) +
         setting_if(dropout != 0, "dropout", text(dropout)) +
         setting_if(bidirectional, "bidirectional", text(true));
}

LSTM::LSTM(int64_t input_size, int64_t hidden_size, const LSTMOptions& options)
    : RecurrentBase(kLstm.gates, input_size, hidden_size, options) {}

std::tuple<Tensor, std::tuple<Tensor, Tensor>> LSTM::operator()(const Tensor& input,
                                                                const std::tuple<Tensor, Tensor>& hx) const {
  const auto [output, state] = run_layers(kLstm, *this, input, {std::get<0>(hx), std::get<1>(hx)});
  return {output, {as_output(state.h, input), state.c}};
}

GRU::GRU(int64_t input_size, int64_t hidden_size, const GRUOptions& options)
    : RecurrentBase(kGru.gates, input_size, hidden_size, options) {}

std::tuple<Tensor, Tensor> GRU::operator()(const Tensor& input, const OptionalTensor& hx) const {
  const auto [output, state] = run_layers(kGru, *this, input, {hx, {}});
  return {output, state.h};
}

std::tuple<PackedSequence, std::tuple<Tensor, Tensor>> run_packed(const LSTM& lstm,
                                                                  const PackedSequence& input,
                                                                  const std::tuple<Tensor, Tensor>& hx) {
  const auto [output, state] = run_layers(kLstm, lstm, input, {std::get<0>(hx), std::get<1>(hx)});
  return {output, {as_output(state.h, input.data), state.c}};
}

std::tuple<PackedSequence, Tensor> run_packed(const GRU& gru, const PackedSequence& input,
                                              const OptionalTensor& hx) {
  const auto [output, state] = run_layers(kGru, gru, input, {hx, {}});
  return {output, state.h};
}

RNNCell::RNNCell(int64_t input_size, int64_t hidden_size, const RNNCellOptions& options)
    : RecurrentCellBase(elman_cell(options.nonlinearity).gates, input_size, hidden_size, options.bias),
      nonlinearity(options.nonlinearity) {}

Tensor RNNCell::operator()(const Tensor& input, const OptionalTensor& hx) const {
  return reported(as_output(run_step(elman_cell(nonlinearity), *this, input, {hx, {}}).h, input));
}

std::string RNNCell::extra_repr() const {
  return RecurrentCellBase::extra_repr() + setting_if(nonlinearity != "tanh", "nonlinearity", nonlinearity);
}

RNN::RNN(int64_t input_size, int64_t hidden_size, const RNNOptions& options)
    : RecurrentBase(
          elman_cell(options.nonlinearity).gates, input_size, hidden_size,
          {options.num_layers, options.bias, options.batch_first, options.dropout, options.bidirectional}),
      nonlinearity(options.nonlinearity) {}

std::tuple<Tensor, Tensor> RNN::operator()(const Tensor& input, const OptionalTensor& hx) const {
  const auto [output, state] = run_layers(elman_cell(nonlinearity), *this, input, {hx, {}});
  return {output, as_output(state.h, input)};
}

std::tuple<PackedSequence, Tensor> RNN::operator()(const PackedSequence& input,
                                                   const OptionalTensor& hx) const {
  const auto [output, state] = run_layers(elman_cell(nonlinearity), *this, input, {hx, {}});
  return {output, as_output(state.h, input.data)};
}

}  // namespace tenon::nn
