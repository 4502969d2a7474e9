#include "tenon/nn/recurrent.h"

#include <cmath>

#include "layer_support.h"
#include "ops/recurrent/ops.h"
#include "ops/support/rules.h"
#include "tenon/autocast.h"

namespace tenon::nn {
namespace {

// What a cell carries from step to step is at least float32, and so are its gates. In 16 bits a forget gate
// of 0.999 would round to 1, and small additions to the state would be lost.
struct State {
  Tensor h;
  Tensor c;  // undefined in a GRU
};

// A kind of cell. What the input adds to the gates does not depend on the state, so one product finds that
// for a whole sequence.
struct Cell {
  int64_t gates;
};
constexpr Cell kLstm = {4};
constexpr Cell kGru = {3};

// One layer in one direction, on an input [T,N,C]. Gives h at each step, and leaves `state` as the last did.
Tensor run_direction(const RecurrentWeights& w, const Tensor& input, bool reverse, State& state) {
  // An LSTM only ever adds its two biases.
  const bool joins_biases = state.c.defined() && w.bias_ih.defined();
  const Tensor projected =
      linear(input, w.weight_ih, joins_biases ? w.bias_ih + w.bias_hh : Tensor(w.bias_ih));
  const auto run = [&](const Tensor& steps) {
    Tensor outputs;
    std::tie(outputs, state.c) = run_recurrent_steps(steps, state.h, state.c, w.weight_hh,
                                                     joins_biases ? Tensor() : Tensor(w.bias_hh), reverse);
    if (w.weight_hr.defined()) {
      // The product runs in the dtype of the weights, or in that of autocast.
      const bool narrows = w.weight_hr.element_size() == 2 && autocast_dtype() == kFloat32;
      outputs = widen(linear(narrows ? outputs.to(w.weight_hr.dtype()) : outputs, w.weight_hr));
    }
    state.h = outputs[reverse ? 0 : -1];
    return outputs;
  };
  if (!w.weight_hr.defined()) return run(projected);
  std::vector<Tensor> steps = projected.split(1);
  for (size_t i = 0; i < steps.size(); ++i) {
    Tensor& step = steps[reverse ? steps.size() - 1 - i : i];
    step = run(step);
  }
  return cat(steps);
}

const char* name_for(int64_t gates) { return gates == kLstm.gates ? "LSTM" : "GRU"; }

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

// `given` once it is known to have the shape [leading..., size], or zeros of that shape.
Tensor starting(const char* name, const Tensor& given, const Tensor& input, DimVector leading, int64_t size) {
  leading.push_back(size);
  const Dtype wide = detail::widened(input.dtype());
  if (!given.defined()) return input.new_zeros(leading, wide);
  TENON_CHECK(given.sizes() == leading &&
                  (given.dtype() == input.dtype() || given.dtype() == wide || autocast_dtype() != kFloat32),
              "for an input of shape {} the state '{}' must be {} of shape {}, got {} of shape {}",
              input.sizes(), name, input.dtype(), leading, given.dtype(), given.sizes());
  return widen(given);
}

// Outputs have the dtype of the input, and so has an LSTM's h, which remembers nothing by itself.
Tensor as_output(const Tensor& h, const Tensor& input) {
  return input.element_size() == 2 ? h.to(input.dtype()) : h;
}

State starting_state(const Cell& cell, const State& given, const Tensor& input, IntArrayRef leading,
                     int64_t h_size, int64_t c_size) {
  const Tensor h = starting("h", given.h, input, leading, h_size);
  if (cell.gates != kLstm.gates) return {h, {}};
  TENON_CHECK(given.h.defined() == given.c.defined(),
              "the initial state must have both h and c defined, or neither");
  return {h, starting("c", given.c, input, leading, c_size)};
}

State with_batch(const State& state) {
  return {state.h.unsqueeze(-2), state.c.defined() ? state.c.unsqueeze(-2) : Tensor()};
}
State without_batch(const State& state) {
  return {state.h.squeeze(-2), state.c.defined() ? state.c.squeeze(-2) : Tensor()};
}

State run_step(const Cell& cell, const RecurrentCellBase& module, const Tensor& input,
               const State& given) try {
  TENON_CHECK((input.dim() == 1 || input.dim() == 2) && input.size(-1) == module.input_size,
              "the input must be [N,{}] or [{}], got shape {}", module.input_size, module.input_size,
              input.sizes());
  const State start = starting_state(cell, given, input, input.sizes().slice(0, input.dim() - 1),
                                     module.hidden_size, module.hidden_size);
  if (input.dim() == 1) return without_batch(run_step(cell, module, input.unsqueeze(0), with_batch(start)));
  State state = start;
  run_direction(module, input.unsqueeze(0), false, state);
  // The step keeps its h for the backward pass, so the caller gets a copy that it may write to.
  return {state.h.clone(), state.c};
} catch (...) {
  detail::rethrow_in(name_for(cell.gates) + std::string("Cell"));
}

std::pair<Tensor, State> run_layers(const Cell& cell, const RecurrentBase& module, const Tensor& input,
                                    const State& given) try {
  TENON_CHECK((input.dim() == 2 || input.dim() == 3) && input.size(-1) == module.input_size,
              "the input must be [{},{}] or [L,{}], got shape {}", module.batch_first ? "N,L" : "L,N",
              module.input_size, module.input_size, input.sizes());
  const int64_t time_dim = input.dim() == 3 && module.batch_first ? 1 : 0;
  TENON_CHECK(input.size(time_dim) > 0, "a sequence needs at least one step, got shape {}", input.sizes());
  const int64_t cells = std::ssize(module.all_weights);
  DimVector leading = {cells};
  if (input.dim() == 3) leading.push_back(input.size(1 - time_dim));
  State start =
      starting_state(cell, given, input, leading,
                     module.proj_size > 0 ? module.proj_size : module.hidden_size, module.hidden_size);

  if (input.dim() == 2) start = with_batch(start);
  Tensor x = input.dim() == 2 ? input.unsqueeze(1) : input.transpose(0, time_dim);
  std::vector<Tensor> last_h;
  std::vector<Tensor> last_c;
  const auto run = [&](int64_t index, bool reverse) {
    State state{start.h[index], start.c.defined() ? start.c[index] : Tensor()};
    Tensor outputs = as_output(run_direction(module.all_weights.at(index), x, reverse, state), input);
    last_h.push_back(state.h);
    last_c.push_back(state.c);
    return outputs;
  };
  for (int64_t index = 0; index < cells; index += module.bidirectional ? 2 : 1) {
    if (index > 0) x = dropout(x, module.dropout, module.is_training());
    const Tensor forward = run(index, false);
    x = module.bidirectional ? cat({forward, run(index + 1, true)}, -1) : forward;
  }
  const State last{stack(last_h), start.c.defined() ? stack(last_c) : Tensor()};
  // The steps keep their outputs for the backward pass, so the caller gets a copy that it may write to.
  const Tensor output =
      (input.dim() == 2 ? x.squeeze(1) : x.transpose(0, time_dim)).clone(MemoryFormat::Contiguous);
  return {module.reported(output), input.dim() == 2 ? without_batch(last) : last};
} catch (...) {
  detail::rethrow_in(name_for(cell.gates));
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

}  // namespace tenon::nn
