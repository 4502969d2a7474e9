// Calls that keep state between them: optimizers, recurrent layers, routed experts and fused functions.

#include <tenon/fuse.h>
#include <tenon/moe.h>
#include <tenon/nn/clip_grad.h>
#include <tenon/nn/moving_average.h>
#include <tenon/nn/recurrent.h>
#include <tenon/optim/optimizers.h>
#include <tenon/pointwise.h>

#include "case.h"

namespace tenon::bench {
namespace {

/// Steps the parameter `a`, whose gradient is `b`. The rate is high so that a wrong update shows in the
/// result.
template <class Optimizer, class Options>
Call steps(Inputs& inputs, const Options& options) {
  inputs[0].requires_grad_().mutable_grad() = inputs[1];
  const auto optimizer = std::make_shared<Optimizer>(std::vector{inputs[0]}, options);
  return [optimizer](const Inputs& given) -> Outputs {
    optimizer->step();
    return given[0];
  };
}

Call sgd(Inputs& inputs) { return steps<optim::SGD>(inputs, optim::SGDOptions{.lr = 0.5, .momentum = 0.9}); }
Call adam(Inputs& inputs) { return steps<optim::Adam>(inputs, optim::AdamOptions{.lr = 0.5}); }
Call adamw(Inputs& inputs) { return steps<optim::AdamW>(inputs, optim::AdamWOptions{.lr = 0.5}); }
Call rmsprop(Inputs& inputs) { return steps<optim::RMSprop>(inputs, optim::RMSpropOptions{.lr = 0.05}); }
Call adagrad(Inputs& inputs) { return steps<optim::Adagrad>(inputs, optim::AdagradOptions{.lr = 0.5}); }
Call adadelta(Inputs& inputs) { return steps<optim::Adadelta>(inputs, optim::AdadeltaOptions{.lr = 100}); }

Call clip_gradient(Inputs& inputs) {
  inputs[0].requires_grad_().mutable_grad() = inputs[1];
  return
      [](const Inputs& given) -> Outputs { return nn::clip_grad_norm_({given[0]}, 1).to(given[0].dtype()); };
}

struct OneParameter : nn::Module {
  nn::Parameter value;
  TENON_FIELDS(value)

  explicit OneParameter(const Tensor& values) : value(values) {}
};

/// Tenon refuses to average into 16 bits, so there the average is float32.
Call moving_average(Inputs& inputs) {
  const Dtype dtype = inputs[0].dtype() == kFloat64 ? kFloat64 : kFloat32;
  const auto average = std::make_shared<OneParameter>(inputs[0].to(dtype));
  const auto model = std::make_shared<OneParameter>(inputs[1]);
  return [average, model](const Inputs& /*given*/) -> Outputs {
    nn::update_moving_average(*average, *model, 0.75);
    return Tensor(average->value);
  };
}

/// Runs one layer over the sequences `a`, with the weights `b` and `c` and the biases `d` and `e`.
template <class Layer>
Call recurrent(Inputs& inputs) {
  const auto layer = std::make_shared<Layer>(inputs[1].size(1), inputs[2].size(1));
  nn::RecurrentWeights& weights = layer->all_weights[0];
  Tensor* input = &inputs[1];
  for (nn::Parameter* weight : {&weights.weight_ih, &weights.weight_hh, &weights.bias_ih, &weights.bias_hh}) {
    *weight = nn::Parameter(*input, input->requires_grad());
    *input++ = *weight;
  }
  return [layer](const Inputs& given) -> Outputs { return std::get<0>((*layer)(given[0])); };
}

constexpr std::array<Input, kMostInputs> recurrent_inputs(int64_t gates, int64_t streams) {
  const Input weights{{gates * 8, 8}, {gates * 256, 256}, Values::Weights};
  const Input bias{{gates * 8}, {gates * 256}};
  return {Input{{4, std::min<int64_t>(streams, 2), 8}, {32, streams, 256}}, weights, weights, bias, bias};
}

constexpr int64_t kExperts = 8;
constexpr Input kTokens{{8, 16}, {2048, 256}};
constexpr Input kChoices = Input{{8, 2}, {2048, 2}}.below(kExperts, kExperts, Values::Distinct);
constexpr Input kRoutedRows{{16, 16}, {4096, 256}};

// These two route by the expert ids `b` beforehand.
Call unpermute(Inputs& inputs) {
  return [routing = moe::Routing::from_indices(inputs[1], kExperts)](const Inputs& given) -> Outputs {
    return moe::unpermute(given[0], routing, given[2]);
  };
}

Call grouped_linear(Inputs& inputs) {
  return [routing = moe::Routing::from_indices(inputs[1], kExperts)](const Inputs& given) -> Outputs {
    return moe::grouped_linear(given[0], given[2], routing);
  };
}

Call fused(Inputs& /*inputs*/) {
  const auto function = fuse([](const Tensor& x, const Tensor& y) { return x * y.sigmoid() - y * x.tanh(); });
  return [function](const Inputs& given) -> Outputs { return function(given[0], given[1]); };
}

Call fused_pair(Inputs& /*inputs*/) {
  const auto function = fuse([](const Tensor& x, const Tensor& y) { return std::tuple(x * y + x, x - y); });
  return [function](const Inputs& given) -> Outputs { return function(given[0], given[1]); };
}

constexpr unsigned kStep = kFloats | kForwardOnly | kContiguousOnly;

constexpr Case kCases[] = {
    {"sgd_step",
     kStep,
     {kMatrix, kMatrix},
     {.prepare = sgd},
     "steps(optim.SGD, a, b, lr=0.5, momentum=0.9, fused=True)"},
    {"adam_step",
     kStep,
     {kMatrix, kMatrix},
     {.prepare = adam},
     "steps(optim.Adam, a, b, lr=0.5, fused=True)"},
    {"adamw_step",
     kStep,
     {kMatrix, kMatrix},
     {.prepare = adamw},
     "steps(optim.AdamW, a, b, lr=0.5, fused=True)"},
    {"rmsprop_step", kStep, {kMatrix, kMatrix}, {.prepare = rmsprop}, "steps(optim.RMSprop, a, b, lr=0.05)"},
    {"adagrad_step",
     kStep,
     {kMatrix, kMatrix},
     {.prepare = adagrad},
     "steps(optim.Adagrad, a, b, lr=0.5, fused=True)"},
    {"adadelta_step",
     kStep,
     {kMatrix, kMatrix},
     {.prepare = adadelta},
     "steps(optim.Adadelta, a, b, lr=100)"},
    {"clip_grad_norm", kStep, {kMatrix, kMatrix}, {.prepare = clip_gradient}, "clip_gradient(a, b)"},
    {"moving_average",
     kStep,
     {kMatrix, kMatrix},
     {.prepare = moving_average},
     "lambda average=at_least_float32(a): average.lerp_(at_least_float32(b), 0.25)"},

    {"lstm",
     kFloats,
     recurrent_inputs(4, 32),
     {.prepare = recurrent<nn::LSTM>},
     "lambda: run_lstm(a, b, c, d, e)"},
    {"lstm_one_stream",
     kFloats,
     recurrent_inputs(4, 1),
     {.prepare = recurrent<nn::LSTM>},
     "lambda: run_lstm(a, b, c, d, e)"},
    {"gru",
     kFloats,
     recurrent_inputs(3, 32),
     {.prepare = recurrent<nn::GRU>},
     "lambda: run_gru(a, b, c, d, e)"},
    {"gru_one_stream",
     kFloats,
     recurrent_inputs(3, 1),
     {.prepare = recurrent<nn::GRU>},
     "lambda: run_gru(a, b, c, d, e)"},

    {"moe_route_and_permute",
     kFloats,
     {kTokens, kChoices},
     CPP(moe::permute(a, moe::Routing::from_indices(b, kExperts))),
     "a.index_select(0, b.flatten().argsort(stable=True) // 2)"},
    {"moe_unpermute",
     kFloats,
     {kRoutedRows, kChoices, kChoices.of(Values::Unit)},
     {.prepare = unpermute},
     "unpermute(a, b, c)"},
    {"moe_grouped_linear",
     kFloats | kComputeBound,
     {kRoutedRows, kChoices, {{kExperts, 16, 16}, {kExperts, 256, 256}}},
     {.prepare = grouped_linear},
     "grouped_linear(a, b, c)"},
    {"fuse", kFloats, {kMatrix, kMatrix}, {.prepare = fused}, "lambda: a * b.sigmoid() - b * a.tanh()"},
    {"fuse_two_results", kFloats, {kMatrix, kMatrix}, {.prepare = fused_pair}, "lambda: (a * b + a, a - b)"},
};

}  // namespace

std::span<const Case> module_cases() { return kCases; }

}  // namespace tenon::bench
