// The Transformer layers, the rarer losses and activations, packed sequences and the weight norms. Most cases
// replay what fixtures/make_composed_modules_fixture.py computed with PyTorch.

#include <tenon/nn/composed_activations.h>
#include <tenon/nn/embedding_bag.h>
#include <tenon/nn/likelihood_losses.h>
#include <tenon/nn/margin_losses.h>
#include <tenon/nn/pairwise.h>
#include <tenon/nn/parametrizations.h>
#include <tenon/nn/rnn.h>
#include <tenon/nn/transformer.h>
#include <tenon/nn/weight_slots.h>

#include <cmath>

#include "module_replay.h"

namespace tenon::test {
namespace {

// NOLINTBEGIN(readability-identifier-naming): these are functions
constexpr ModuleReplay replay("composed_modules.safetensors");
constexpr ModuleReplay replay_unprinted("composed_modules.safetensors", false);
// NOLINTEND(readability-identifier-naming)

const Shape kRows = {3, 4};

Tensor flat(const Tensor& state) { return state.flatten(); }
Tensor flat(const std::tuple<Tensor, Tensor>& state) {
  return joined({std::get<0>(state), std::get<1>(state)});
}

auto run_packed(const nn::RNN& rnn, const nn::PackedSequence& input, const Tensor& hx = {}) {
  return rnn(input, hx);
}

struct Critic : nn::Module {
  nn::SpectralNorm<nn::Conv2d> conv = nn::spectral_norm(nn::Conv2d(2, 3, 3));
  nn::WeightNorm<nn::Linear> head = nn::weight_norm(nn::Linear(12, 1));
  TENON_FIELDS(conv, head)

  Tensor operator()(const Tensor& x) const { return head(conv(x).flatten(1)); }
};

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("Transformer layers train as PyTorch's do") {
  const Tensor causal = nn::Transformer::generate_square_subsequent_mask(3);
  const Tensor later = causal.isinf();
  const Tensor padding = tensor({{false, false, true}, {false, false, false}});
  replay_unprinted("encoder_layer", nn::TransformerEncoderLayer(4, 2, {.dim_feedforward = 6, .dropout = 0}),
                   kRows);
  const nn::TransformerEncoderLayer first(4, 2, {6, 0, "gelu", 0.1, true, true, false});
  replay_unprinted("encoder", nn::TransformerEncoder(first, 2, {.norm = nn::LayerNorm(4)}), {2, 3, 4},
                   [&](const auto& m, const Tensor& x) { return m(x, {later, padding}); });
  const nn::TransformerDecoderLayer layer(4, 2,
                                          {.dim_feedforward = 6,
                                           .dropout = 0,
                                           .activation = [](const Tensor& x) { return x.tanh(); },
                                           .norm_first = true});
  replay_unprinted("decoder", nn::TransformerDecoder(layer, 2), {3, 2, 4},
                   [&](const auto& m, const Tensor& x) {
                     return m(x, x.slice(0, 0, 2).sin(),
                              {.tgt_mask = causal, .memory_mask = wave({3, 2}), .tgt_is_causal = true});
                   });
  replay_unprinted("transformer", nn::Transformer({4, 2, 1, 2, 6, 0, "relu", 0.5, true}), {2, 3, 4},
                   [&](const auto& m, const Tensor& x) {
                     return m(x, x.cos(), {later, later, {}, padding, padding.flip(0), padding}) / 4;
                   });
}

TEST_CASE("a Transformer's stack copies its layer, and a whole Transformer draws each matrix anew") {
  nn::TransformerEncoderLayer layer(4, 2, {.dim_feedforward = 6, .dropout = 0.25});
  layer.to(kFloat64);
  layer.dropout2.p = 0.5;
  layer.linear1.requires_grad_(false);
  const nn::TransformerEncoder encoder(layer, 2);
  const nn::TransformerEncoderLayer& copy = encoder.layers[1];
  CHECK_SAME(joined(copy.parameters()), joined(layer.parameters()));
  CHECK(encoder.parameters().size() == 2 * layer.parameters().size());
  CHECK(copy.linear2.weight.dtype() == kFloat64);
  CHECK(!copy.linear1.weight.requires_grad());
  CHECK((copy.self_attn.dropout == 0.25 && copy.dropout1.p == 0.25 && copy.dropout2.p == 0.5));

  manual_seed(0);
  nn::Transformer model(
      {.d_model = 32, .num_encoder_layers = 2, .num_decoder_layers = 1, .dim_feedforward = 64});
  const Tensor& weight = model.encoder.layers[1].linear1.weight;
  CHECK(!equal(weight, model.encoder.layers[0].linear1.weight));
  CHECK_CLOSE(weight.abs().max(), tensor(std::sqrt(6.0 / 96)), 0.005);
  const Tensor x = randn({3, 2, 32});
  CHECK(!equal(model(x, x), model(x, x)));
  model.eval();
  CHECK_SAME(model(x, x), model(x, x));
  CHECK(nn::on_meta([] { return nn::Transformer(); }).parameters().size() == 184);

  CHECK_ERROR(nn::TransformerEncoderLayer(4, 2, {.activation = "tanh"}), "'relu', 'gelu' or a function",
              "tanh");
  CHECK_ERROR(nn::TransformerEncoder(layer, 0), "at least one layer");
}

TEST_CASE("margin and likelihood losses train as PyTorch's do") {
  const Tensor other = wave(kRows);
  const Tensor signs = other.sign();
  const Tensor weight = wave({4}).abs();
  const auto against = [](auto... rest) {
    return [=](const auto& m, const Tensor& x) { return m(x, rest...); };
  };
  replay("ranking", nn::MarginRankingLoss({.margin = 0.5}), kRows, against(other, signs));
  replay("hinge", nn::HingeEmbeddingLoss({.margin = 0.5, .reduction = Reduction::Sum}), kRows,
         against(signs));
  replay("cosine", nn::CosineEmbeddingLoss({.margin = -0.5}), kRows, against(other, signs.select(1, 0)));
  replay("soft_margin", nn::SoftMarginLoss({.reduction = Reduction::None}), kRows, against(signs));
  replay("multi_margin", nn::MultiMarginLoss({.p = 2, .margin = 0.5, .weight = weight}), kRows,
         against(tensor({2, 0, 1})));
  replay("multilabel", nn::MultiLabelMarginLoss(), kRows,
         against(tensor({{3, 0, -1, 1}, {-1, 0, 0, 0}, {2, -1, 0, 0}})));
  replay("multilabel_soft", nn::MultiLabelSoftMarginLoss({.weight = weight}), kRows, against(signs.relu()));
  replay("triplet", nn::TripletMarginLoss({.margin = 2, .p = 3, .swap = true}), kRows, against(other, signs));
  const auto squared = [](const Tensor& a, const Tensor& b) { return (a - b).square().mean(1); };
  replay("triplet_distance", nn::TripletMarginWithDistanceLoss({.distance_function = squared}), kRows,
         against(other, signs));
  replay("poisson", nn::PoissonNLLLoss({.full = true}), kRows, against(other + 1));
  replay("gaussian", nn::GaussianNLLLoss({.full = true}), kRows,
         [&](const auto& m, const Tensor& x) { return m(x, other, x.exp()) + m(x, other, 2.0); });
  replay("ctc", nn::CTCLoss({.blank = 1}), {4, 2, 3}, [](const auto& m, const Tensor& x) {
    return m(x.log_softmax(2), tensor({0, 0, 2}), {4, 3}, {2, 1});
  });
}

TEST_CASE("the rarer activations train as PyTorch's do") {
  const Shape shape = {2, 4, 3};
  replay("SELU", nn::SELU(), shape);
  replay("Mish", nn::Mish(), shape);
  replay("Hardsigmoid", nn::Hardsigmoid(), shape);
  replay("Hardswish", nn::Hardswish(), shape);
  replay("Tanhshrink", nn::Tanhshrink(), shape);
  replay("Softsign", nn::Softsign(), shape);
  replay("CELU", nn::CELU(0.5), shape);
  replay("Hardshrink", nn::Hardshrink(0.7), shape);
  replay("Softshrink", nn::Softshrink({.lambd = 0.3}), shape);
  replay("Threshold", nn::Threshold(0.1, 2), shape);
  replay("GLU", nn::GLU(1), shape);
  replay("RReLU", nn::RReLU(0.25, 0.25), shape);
  replay("AlphaDropout", nn::AlphaDropout(1), shape);
  replay("FeatureAlphaDropout", nn::FeatureAlphaDropout(1), shape);
  replay("Softmin", nn::Softmin(-1), shape);
  replay("Softmax2d", nn::Softmax2d(), shape);
  CHECK_ERROR(nn::Softmax2d()(ones(kRows)), "Softmax2d", "[3, 4]");
}

TEST_CASE("the random activations draw from the right distributions") {
  manual_seed(0);
  const Tensor y = nn::AlphaDropout(0.3)(randn({200'000}));
  CHECK_CLOSE(stack({y.mean(), y.std()}), tensor({0.0, 1.0}), 0.01);
  const Tensor channels = nn::FeatureAlphaDropout(0.3)(ones({100, 100, 3}));
  CHECK_SAME(channels.amax(2), channels.amin(2));
  CHECK_CLOSE((channels < 0).to(kFloat32).mean(), tensor(0.3), 0.02);
  const Tensor slopes = -nn::RReLU()(-ones({10'000}));
  CHECK_CLOSE(stack({slopes.min(), slopes.mean(), slopes.max()}), tensor({1 / 8.0, 11 / 48.0, 1 / 3.0}),
              0.002);
}

TEST_CASE("embedding bags and the modules of two inputs train as PyTorch's do") {
  const Tensor ids = tensor({1, 4, 1, 0, 3, 1});
  const Tensor offsets = tensor({0, 2, 2, 6});
  replay("bag_mean", nn::EmbeddingBag(6, 3, {.padding_idx = -2}), {3},
         [&](const auto& m, const Tensor& x) { return m(ids.view({2, 3})) * x; });
  replay("bag_sum", nn::EmbeddingBag(6, 3, {.mode = "sum", .include_last_offset = true}), {6},
         [&](const auto& m, const Tensor& x) { return m(ids, offsets, x); });
  replay("bag_max", nn::EmbeddingBag(6, 3, {.max_norm = 0.9, .norm_type = 3, .mode = "max"}), {3},
         [&](const auto& m, const Tensor& x) { return m(ids, offsets) * x; });
  replay("bilinear", nn::Bilinear(4, 2, 3), kRows,
         [](const auto& m, const Tensor& x) { return m(x, x.slice(1, 0, 2).sin()); });
  const auto with_wave = [](const auto& m, const Tensor& x) { return m(x, wave(kRows)); };
  replay("similarity", nn::CosineSimilarity({.dim = 0}), kRows, with_wave);
  replay("distance", nn::PairwiseDistance({.p = 3, .eps = 0.1, .keepdim = true}), kRows, with_wave);

  manual_seed(0);
  CHECK_CLOSE(joined(nn::Bilinear(16, 9, 20).parameters()).abs().max(), tensor(0.25), 0.002);
  const nn::EmbeddingBag bag(6, 1, {.scale_grad_by_freq = true, .mode = "sum", .padding_idx = 3});
  CHECK_VALUES(bag.weight[3], {0});
  bag(ids, offsets).sum().backward();
  CHECK_VALUES(bag.weight.grad().flatten(), {1, 1, 0, 0, 1, 0});
  CHECK_ERROR(bag(ids), "a vector with offsets");
  CHECK_ERROR(bag(ids, tensor({0, 3, 2})), "must not decrease");
  CHECK_ERROR(bag(ids, tensor({1, 3})), "must start at 0");
  CHECK_ERROR(bag(ids, tensor({0, 7})), "the 6 indices");
  CHECK_ERROR(nn::EmbeddingBag(4, 2)(ids, offsets), "index 4 is out of range for 4 rows");
  CHECK_ERROR(nn::EmbeddingBag(4, 2, {.mode = "min"}), "'sum', 'mean' or 'max'");
}

TEST_CASE("RNN and packed sequences train as PyTorch's do") {
  const auto twice = [](const nn::RNN& m, const Tensor& x) {
    const auto [output, h] = m(x, std::get<1>(m(x)));
    return joined({output, h});
  };
  replay("rnn", nn::RNN(2, 3), {4, 2}, twice);
  replay("rnn_deep", nn::RNN(2, 3, {2, "relu", false, true, 0, true}), {3, 4, 2}, twice);
  replay("rnn_cell", nn::RNNCell(4, 2, {.bias = false, .nonlinearity = "relu"}), kRows,
         [](const auto& m, const Tensor& x) { return m(x, m(x)); });
  const auto packed_twice = [](const auto& m, const Tensor& x) {
    const nn::PackedSequence packed = nn::pack_padded_sequence(x, tensor({2, 4, 1, 4}), true, false);
    const auto [output, state] = run_packed(m, packed, std::get<1>(run_packed(m, packed)));
    return joined({std::get<0>(nn::pad_packed_sequence(output, false, 0.5, 5)), flat(state)}) / 4;
  };
  replay("packed_rnn", nn::RNN(2, 3, {.bidirectional = true}), {4, 5, 2}, packed_twice);
  replay("packed_gru", nn::GRU(2, 3, {.num_layers = 2, .bidirectional = true}), {4, 5, 2}, packed_twice);
  replay("packed_lstm", nn::LSTM(2, 3, {.num_layers = 2, .bidirectional = true, .proj_size = 2}), {4, 5, 2},
         packed_twice);
  CHECK_ERROR(nn::RNN(2, 3, {.nonlinearity = "gelu"}), "'tanh' or 'relu'");

  nn::RNN narrow(2, 3);
  narrow.to(kBFloat16);
  const auto [output, h] = narrow(ones({4, 2, 2}, kBFloat16));
  CHECK((output.dtype() == kBFloat16 && h.dtype() == kBFloat16));
}

TEST_CASE("packing orders the steps as PyTorch does, and refuses lengths that do not fit") {
  const nn::PackedSequence packed =
      nn::pack_sequence({tensor({6}), tensor({1, 2, 3}), tensor({4, 5})}, false);
  CHECK_VALUES(packed.data, {1, 4, 6, 2, 5, 3});
  CHECK_VALUES(packed.batch_sizes, {3, 2, 1});
  CHECK_VALUES(packed.sorted_indices, {1, 2, 0});
  CHECK_VALUES(packed.unsorted_indices, {2, 0, 1});
  const auto [padded, lengths] = nn::pad_packed_sequence(packed, true, -1);
  CHECK_VALUES(padded, {{6, -1, -1}, {1, 2, 3}, {4, 5, -1}});
  CHECK_VALUES(lengths, {1, 3, 2});
  const nn::PackedSequence sorted = nn::pack_padded_sequence(padded, {3, 1, 1});
  CHECK(!sorted.sorted_indices.defined());
  CHECK_VALUES(std::get<0>(nn::pad_packed_sequence(sorted)), {{6, -1, -1}, {1, 0, 0}, {4, 0, 0}});

  CHECK_ERROR(nn::pack_padded_sequence(padded, lengths), "enforce_sorted = false");
  CHECK_ERROR(nn::pack_padded_sequence(padded, {4, 1, 1}), "from 1 to 3, got 4");
  CHECK_ERROR(nn::pack_padded_sequence(padded, {2, 1, 0}), "from 1 to 3, got 0");
  CHECK_ERROR(nn::pack_padded_sequence(padded, {2, 1}), "2 lengths");
  CHECK_ERROR(nn::pad_packed_sequence(packed, false, 0, 2), "total_length 2");
  CHECK_ERROR(nn::pad_packed_sequence({packed.data, tensor({3, 2})}), "add up to the 6 rows");
  CHECK_ERROR(nn::pad_packed_sequence({packed.data, packed.batch_sizes, lengths, lengths}), "each of the 3");
  CHECK_ERROR(nn::RNN(2, 3)(packed), "RNN", "[steps,2]");
}

TEST_CASE("weight norm and spectral norm train as PyTorch's do") {
  const Shape images = {2, 4, 4, 5};
  replay_unprinted("weight_linear", nn::weight_norm(nn::Linear(4, 2), {.dim = -1}), kRows);
  replay_unprinted("weight_conv1d", nn::weight_norm(nn::Conv1d(4, 2, 3, {.bias = false}), {.dim = 2}),
                   {2, 4, 7});
  replay_unprinted("weight_conv2d", nn::weight_norm(nn::Conv2d(4, 2, 3)), images);
  replay_unprinted("spectral_linear", nn::spectral_norm(nn::Linear(4, 3)), kRows,
                   [](const auto& m, const Tensor& x) {
                     const Tensor first = m(x);
                     return first + m(x.sin());
                   });
  replay_unprinted("spectral_conv2d", nn::spectral_norm(nn::Conv2d(4, 3, 3), {.n_power_iterations = 2}),
                   images);
  replay_unprinted("spectral_transposed", nn::spectral_norm(nn::ConvTranspose2d(2, 3, 2)), {1, 2, 2, 2});
}

TEST_CASE("a normed layer starts from the plain one, and behaves like any other module") {
  manual_seed(0);
  nn::Linear plain(2, 2);
  plain.weight.detach().copy_(tensor({{3, 0}, {0, 1}}));
  CHECK_VALUES(nn::spectral_norm(std::move(plain)).weight(), {{1.0, 0.0}, {0.0, 1 / 3.0}});
  nn::Conv2d conv(2, 3, 3);
  const Tensor x = randn({2, 2, 4, 4});
  const Tensor expected = conv(x);
  auto normed = nn::weight_norm(std::move(conv));
  CHECK_CLOSE(normed(x), expected, 1e-6);
  normed.to(MemoryFormat::ChannelsLast);
  CHECK(normed(x).is_contiguous(MemoryFormat::ChannelsLast));
  CHECK_ERROR(normed(ones({1})), "conv2d");
  CHECK_CLOSE(std::move(normed).remove_parametrization()(x), expected, 1e-6);

  Critic source;
  Critic target;
  target.load_state_dict({{"conv.bias", source.conv.bias},
                          {"conv.weight_orig", source.conv.original},
                          {"conv.weight_u", source.conv.u},
                          {"conv.weight_v", source.conv.v},
                          {"head.bias", source.head.bias},
                          {"head.weight_g", source.head.g},
                          {"head.weight_v", source.head.v}});
  CHECK_SAME(target(x), source(x));
  CHECK(nn::summary(target, {2, 2, 4, 4}).parameters == 57 + 14);
  target.conv.original.detach().normal_();
  const Tensor before = target.conv.u.clone();
  target.eval();
  target(x);
  CHECK_SAME(target.conv.u, before);

  nn::Sequential stack{nn::weight_norm(nn::Linear(4, 2)), nn::ReLU()};
  int calls = 0;
  stack.register_forward_hook("0", [&](const Tensor& /*output*/) { ++calls; });
  stack(x);
  CHECK(calls == 1);
  nn::Linear adapted(4, 4);
  nn::weight_slots(adapted)[0].make_adapter(2, 1, 0);
  CHECK_ERROR(nn::weight_norm(std::move(adapted)), "only parameters are a weight and a bias");
  CHECK_ERROR(nn::weight_norm(nn::Linear(4, 2), {.dim = 2}), "weight_norm", "out of range");
}

TEST_CASE("spectral norm gives the same gradients under recompute, and iterates once") {
  const auto gradients_and_vector = [](bool recomputes) {
    manual_seed(0);
    const Critic critic;
    critic.conv.original.detach().normal_();
    const Tensor x = randn({2, 2, 4, 4}, requires_grad());
    (recomputes ? autograd::recompute(critic, x) : critic(x)).sum().backward();
    return joined({critic.conv.original.grad(), critic.head.v.grad(), critic.conv.u});
  };
  CHECK_SAME(gradients_and_vector(true), gradients_and_vector(false));
}

TEST_CASE("bags and packed sequences run under vmap and on kMeta") {
  manual_seed(0);
  const nn::EmbeddingBag bag(6, 3, {.padding_idx = 1});
  const Tensor ids = randint(6, {4, 2, 5});
  CHECK_CLOSE(func::vmap([&](const Tensor& one) { return bag(one); })(ids),
              bag(ids.flatten(0, 1)).view({4, 2, 3}), 1e-6);
  CHECK(nn::summary(bag, ids[0]).parameters == 18);
  CHECK(bag(randint(6, {0, 5})).sizes() == IntArrayRef{0, 3});
  CHECK_SAME(bag(randint(6, {2, 0})), zeros({2, 3}));

  const nn::GRU gru(2, 3, {.bidirectional = true});
  const auto last_state = [&](const Tensor& x) {
    return std::get<1>(run_packed(gru, nn::pack_padded_sequence(x, {1, 3}, false, false)));
  };
  const Tensor x = randn({2, 3, 2, 2});
  CHECK_CLOSE(func::vmap(last_state)(x)[1], last_state(x[1]), 1e-6);
}

TEST_SUITE_END();

}  // namespace tenon::test
