#include "recurrent_run.h"

#include <functional>

#include "layer_support.h"
#include "ops/recurrent/ops.h"
#include "ops/support/rules.h"
#include "tenon/autocast.h"

namespace tenon::nn::recurrent {
namespace {

// What the input adds to the gates. Only a GRU needs its two biases apart.
Tensor project(const Cell& cell, const RecurrentWeights& w, const Tensor& input) {
  const bool joins_biases = cell.gates != kGru.gates && w.bias_ih.defined();
  return linear(input, w.weight_ih, joins_biases ? w.bias_ih + w.bias_hh : Tensor(w.bias_ih));
}

Tensor run_elman_steps(const Cell& cell, const RecurrentWeights& w, const Tensor& projected, bool reverse,
                       State& state) {
  const Tensor weight = w.weight_hh.t();
  std::vector<Tensor> steps = projected.unbind(0);
  Tensor h = state.h.to(projected.dtype());
  for (size_t i = 0; i < steps.size(); ++i) {
    Tensor& step = steps[reverse ? steps.size() - 1 - i : i];
    step = h = (addmm(step, h, weight).*cell.activation)();
  }
  state.h = widen(h);
  return widen(stack(steps));
}

// One layer in one direction, on projected inputs [T,N,G*H]. Gives h at each step, and leaves `state` as the
// last did.
Tensor run_steps(const Cell& cell, const RecurrentWeights& w, const Tensor& projected, bool reverse,
                 State& state) {
  if (cell.activation != nullptr) return run_elman_steps(cell, w, projected, reverse, state);
  const auto run = [&](const Tensor& steps) {
    Tensor outputs;
    std::tie(outputs, state.c) =
        run_recurrent_steps(steps, state.h, state.c, w.weight_hh,
                            cell.gates == kGru.gates ? Tensor(w.bias_hh) : Tensor(), reverse);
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

// Applies `f` to each defined part of the state.
template <class Function>
State mapped(const State& state, const Function& f) {
  return {f(state.h), state.c.defined() ? f(state.c) : Tensor()};
}

// The same as run_steps on packed rows. Consecutive steps with one batch size run together, on the leading
// rows of the state. The other rows have finished, or in reverse have not started.
Tensor run_packed_steps(const Cell& cell, const RecurrentWeights& w, const Tensor& projected,
                        IntArrayRef batch_sizes, bool reverse, State& state) {
  std::vector<int64_t> batches;
  std::vector<int64_t> row_counts;
  for (const int64_t batch : batch_sizes) {
    if (batches.empty() || batches.back() != batch) {
      batches.push_back(batch);
      row_counts.push_back(0);
    }
    row_counts.back() += batch;
  }
  std::vector<Tensor> stretches = projected.split_with_sizes(row_counts);
  for (size_t i = 0; i < stretches.size(); ++i) {
    const size_t k = reverse ? stretches.size() - 1 - i : i;
    const int64_t batch = batches[k];
    State active = mapped(state, [&](const Tensor& part) { return part.narrow(0, 0, batch); });
    stretches[k] = run_steps(cell, w, stretches[k].unflatten(0, {-1, batch}), reverse, active).flatten(0, 1);
    state.h = cat({active.h, state.h.slice(0, batch)});
    if (state.c.defined()) state.c = cat({active.c, state.c.slice(0, batch)});
  }
  return cat(stretches);
}

using StepRunner = std::function<Tensor(const Cell&, const RecurrentWeights&, const Tensor&, bool, State&)>;

// Runs every layer in each of its directions. Gives the last layer's outputs, and all the final states.
std::pair<Tensor, State> run_stack(const Cell& cell, const RecurrentBase& module, const Tensor& input,
                                   const State& start, const StepRunner& steps) {
  Tensor x = input;
  std::vector<Tensor> last_h;
  std::vector<Tensor> last_c;
  const auto run = [&](int64_t index, bool reverse) {
    const RecurrentWeights& w = module.all_weights.at(index);
    State state = mapped(start, [&](const Tensor& part) { return part[index]; });
    Tensor outputs = as_output(steps(cell, w, project(cell, w, x), reverse, state), input);
    last_h.push_back(state.h);
    last_c.push_back(state.c);
    return outputs;
  };
  for (int64_t index = 0; index < std::ssize(module.all_weights); index += module.bidirectional ? 2 : 1) {
    if (index > 0) x = dropout(x, module.dropout, module.is_training());
    const Tensor forward = run(index, false);
    x = module.bidirectional ? cat({forward, run(index + 1, true)}, -1) : forward;
  }
  return {x, {stack(last_h), start.c.defined() ? stack(last_c) : Tensor()}};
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

State starting_state(const Cell& cell, const State& given, const Tensor& input, IntArrayRef leading,
                     int64_t h_size, int64_t c_size) {
  const Tensor h = starting("h", given.h, input, leading, h_size);
  if (cell.gates != kLstm.gates) return {h, {}};
  TENON_CHECK(given.h.defined() == given.c.defined(),
              "the initial state must have both h and c defined, or neither");
  return {h, starting("c", given.c, input, leading, c_size)};
}

State starting_state(const Cell& cell, const RecurrentBase& module, const State& given, const Tensor& input,
                     IntArrayRef batch) {
  return starting_state(cell, given, input, joined(std::ssize(module.all_weights), batch),
                        module.proj_size > 0 ? module.proj_size : module.hidden_size, module.hidden_size);
}

State with_batch(const State& state) {
  return mapped(state, [](const Tensor& part) { return part.unsqueeze(-2); });
}
State without_batch(const State& state) {
  return mapped(state, [](const Tensor& part) { return part.squeeze(-2); });
}
State reordered(const State& state, const Tensor& order) {
  return order.defined() ? mapped(state, [&](const Tensor& part) { return part.index_select(1, order); })
                         : state;
}

}  // namespace

const char* name_for(int64_t gates) {
  if (gates == kLstm.gates) return "LSTM";
  return gates == kGru.gates ? "GRU" : "RNN";
}

Tensor as_output(const Tensor& h, const Tensor& input) {
  return input.element_size() == 2 ? h.to(input.dtype()) : h;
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
  run_steps(cell, module, project(cell, module, input.unsqueeze(0)), false, state);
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
  const State start = input.dim() == 3 ? starting_state(cell, module, given, input, input.size(1 - time_dim))
                                       : with_batch(starting_state(cell, module, given, input, {}));
  const auto [x, last] = run_stack(
      cell, module, input.dim() == 2 ? input.unsqueeze(1) : input.transpose(0, time_dim), start, run_steps);
  // The steps keep their outputs for the backward pass, so the caller gets a copy that it may write to.
  const Tensor output =
      (input.dim() == 2 ? x.squeeze(1) : x.transpose(0, time_dim)).clone(MemoryFormat::Contiguous);
  return {module.reported(output), input.dim() == 2 ? without_batch(last) : last};
} catch (...) {
  detail::rethrow_in(name_for(cell.gates));
}

std::pair<PackedSequence, State> run_layers(const Cell& cell, const RecurrentBase& module,
                                            const PackedSequence& input, const State& given) try {
  const std::vector<int64_t> batch_sizes = checked_batch_sizes(input);
  TENON_CHECK(input.data.dim() == 2 && input.data.size(1) == module.input_size,
              "the packed data must be [steps,{}], got shape {}", module.input_size, input.data.sizes());
  const State start = starting_state(cell, module, given, input.data, batch_sizes[0]);
  const auto [data, last] = run_stack(
      cell, module, input.data, reordered(start, input.sorted_indices),
      [&](const Cell& kind, const RecurrentWeights& w, const Tensor& projected, bool reverse, State& state) {
        return run_packed_steps(kind, w, projected, batch_sizes, reverse, state);
      });
  return {{module.reported(data), input.batch_sizes, input.sorted_indices, input.unsorted_indices},
          reordered(last, input.unsorted_indices)};
} catch (...) {
  detail::rethrow_in(name_for(cell.gates));
}

}  // namespace tenon::nn::recurrent
