// The built-in modules. Most cases replay what fixtures/make_modules_fixture.py computed with PyTorch.

#include <tenon/nn/spatial.h>
#include <tenon/nn/volumes.h>

#include <cmath>

#include "module_replay.h"

namespace tenon::test {
namespace {

const Shape kRows = {3, 4};
const Shape kSequences = {2, 4, 7};
const Shape kImages = {2, 4, 4, 5};
const Shape kVolumes = {1, 2, 2, 3, 4};

constexpr ModuleReplay replay("modules.safetensors");  // NOLINT(readability-identifier-naming): a function

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("layers with weights train as PyTorch's do") {
  replay("linear", nn::Linear(4, 2), kRows);
  const auto look_up = [](const auto& m, const Tensor& x) { return m(tensor({{1, 4, 1}, {0, 3, 1}})) * x; };
  replay("embedding", nn::Embedding(6, 3), {3}, look_up);
  replay(
      "embedding_limited",
      nn::Embedding(6, 3, {.padding_idx = -2, .max_norm = 0.9, .norm_type = 3, .scale_grad_by_freq = true}),
      {3}, look_up);
  replay("conv1d", nn::Conv1d(4, 2, 3, {.stride = 2, .padding = 2, .dilation = 2, .groups = 2}), kSequences);
  replay("conv1d_same", nn::Conv1d(4, 2, 4, {.padding = "same", .bias = false}), {4, 7});
  replay("conv1d_circular", nn::Conv1d(4, 2, 4, {.padding = "same", .padding_mode = "circular"}), kSequences);
  replay("conv2d_reflect", nn::Conv2d(4, 2, {3, 2}, {.padding = {2, 1}, .padding_mode = "reflect"}), kImages);
  replay("conv2d_replicate", nn::Conv2d(4, 2, 2, {.padding = "same", .padding_mode = "replicate"}),
         {4, 4, 5});
  replay("transposed",
         nn::ConvTranspose2d(4, 2, 3, {.stride = 2, .padding = 1, .output_padding = {0, 1}, .groups = 2}),
         kImages);
  replay("transposed_dilated",
         nn::ConvTranspose2d(4, 1, 2, {.output_padding = 1, .bias = false, .dilation = 2}), {4, 4, 5});
  replay("transposed_to_size", nn::ConvTranspose2d(2, 1, 2, {.stride = 3}), {1, 2, 2, 2},
         [](const auto& m, const Tensor& x) { return m(x, {7, 6}); });
}

TEST_CASE("norms train as PyTorch's do") {
  replay("batch1d", nn::BatchNorm1d(4, {.momentum = std::nullopt, .bias = false}), kSequences);
  replay("instance1d", nn::InstanceNorm1d(4), {4, 7});
  replay("instance2d", nn::InstanceNorm2d(4, {.momentum = 0.3, .affine = true, .track_running_stats = true}),
         kImages);
  replay("layer", nn::LayerNorm({7}), kSequences);
  replay("layer_wide", nn::LayerNorm({4, 7}, {.eps = 0.1, .bias = false}), kSequences);
  replay("rms", nn::RMSNorm(7), kSequences);
  replay("rms_plain", nn::RMSNorm({4, 7}, {.eps = 0.1, .elementwise_affine = false}), kSequences);
  replay("group", nn::GroupNorm(2, 4), kImages);
}

TEST_CASE("activations train as PyTorch's do") {
  replay("Identity", nn::Identity(), kRows);
  replay("ReLU", nn::ReLU(), kRows);
  replay("Sigmoid", nn::Sigmoid(), kRows);
  replay("LogSigmoid", nn::LogSigmoid(), kRows);
  replay("Tanh", nn::Tanh(), kRows);
  replay("SiLU", nn::SiLU(), kRows);
  replay("GELU", nn::GELU(), kRows);
  replay("ReLU6", nn::ReLU6(), kRows, [](const auto& m, const Tensor& x) { return m(x * 8); });
  replay("LeakyReLU", nn::LeakyReLU(0.2), kRows);
  replay("PReLU", nn::PReLU(4), kSequences);
  replay("ELU", nn::ELU({.alpha = 0.5}), kRows);
  replay("gelu_tanh", nn::GELU({.approximate = "tanh"}), kRows);
  replay("Softplus", nn::Softplus({.beta = 2, .threshold = 1}), kRows);
  replay("Hardtanh", nn::Hardtanh({.min_val = -0.5, .max_val = 0.25}), kRows);
  replay("Softmax", nn::Softmax(-1), kSequences);
  replay("LogSoftmax", nn::LogSoftmax(), kSequences);
  replay("Dropout2d", nn::Dropout2d(1), {1, 2, 2, 2});
}

TEST_CASE("pooling, padding and resampling train as PyTorch's do") {
  replay("max1d", nn::MaxPool1d(3, {.stride = 2, .padding = 1, .dilation = 2, .ceil_mode = true}),
         kSequences);
  replay("max2d", nn::MaxPool2d({2, 3}), kImages);
  replay("average1d",
         nn::AvgPool1d(4, {.stride = 3, .padding = 1, .ceil_mode = true, .count_include_pad = false}),
         kSequences);
  replay("average2d", nn::AvgPool2d(2, {.stride = {1, 2}, .divisor_override = 3}), kImages);
  replay("adaptive1d", nn::AdaptiveAvgPool1d(3), {4, 7});
  replay("unflatten", nn::Unflatten(1, {2, -1}), kRows);
  replay("shuffle", nn::PixelShuffle(2), {1, 8, 1, 2});
  replay("unshuffle", nn::PixelUnshuffle(2), {1, 2, 2, 4});
  replay("zero_pad", nn::ZeroPad2d({1, 0, -1, 2}), kRows);
  replay("constant_pad", nn::ConstantPad1d(2, 0.5), kRows);
  replay("reflection_pad", nn::ReflectionPad1d({3, 1}), kRows);
  replay("replication_pad", nn::ReplicationPad3d(1), kVolumes);
  replay("circular_pad", nn::CircularPad2d({2, 1, 0, 3}), {1, 3, 4});

  const Shape image = {1, 2, 4, 5};
  replay("nearest", nn::UpsamplingNearest2d({.scale_factor = 1.7}), image);
  replay("aligned", nn::UpsamplingBilinear2d({.size = {7, 3}}), image);
  replay("nearest_exact", nn::Upsample({.size = 5, .mode = "nearest-exact"}), kSequences);
  replay("linear_upsample", nn::Upsample({.scale_factor = 1.5, .mode = "linear"}), kSequences);
  replay("bilinear",
         nn::Upsample({.scale_factor = {1.3, 0.7}, .mode = "bilinear", .recompute_scale_factor = true}),
         image);
  replay("bicubic", nn::Upsample({.scale_factor = 1.5, .mode = "bicubic"}), image);
  replay("trilinear", nn::Upsample({.size = {3, 2, 5}, .mode = "trilinear"}), kVolumes);
  replay("area", nn::Upsample({.scale_factor = 0.7, .mode = "area"}), kVolumes);
  for (const std::string mode : {"bilinear", "bicubic", "lanczos"}) {
    replay("antialiased_" + mode, nn::Identity(), {1, 1, 3, 17}, [&](const auto& /*m*/, const Tensor& x) {
      return interpolate(x, {.size = {5, 6}, .mode = mode, .antialias = true});
    });
  }
}

TEST_CASE("layers for volumes train as PyTorch's do") {
  const Shape volumes = {2, 2, 3, 3, 4};
  const Shape volume = {2, 3, 3, 4};
  replay("conv3d", nn::Conv3d(2, 2, {2, 3, 1}, {.stride = {1, 2, 1}, .padding = 1, .groups = 2}), volumes);
  replay("conv3d_circular", nn::Conv3d(2, 1, 2, {.padding = "same", .padding_mode = "circular"}), volume);
  replay("transposed3d",
         nn::ConvTranspose3d(2, 1, 2, {.stride = 2, .padding = 1, .output_padding = {1, 0, 1}}), volumes);
  replay("transposed3d_to_size", nn::ConvTranspose3d(2, 1, 1, {.stride = 2}), kVolumes,
         [](const auto& m, const Tensor& x) { return m(x, {4, 5, 8}); });
  replay("max3d", nn::MaxPool3d(2, {.stride = nn::Size3d(1, 2, 2), .ceil_mode = true}), volumes);
  replay("average3d", nn::AvgPool3d(3, {.stride = 2, .padding = 1, .count_include_pad = false}), volumes);
  replay("adaptive3d", nn::AdaptiveAvgPool3d({2, 1, 3}), volumes);
  replay("batch3d", nn::BatchNorm3d(2), volumes);
  replay("instance3d", nn::InstanceNorm3d(2, {.affine = true}), volume);
  replay("Dropout3d", nn::Dropout3d(1), kVolumes);
}

TEST_CASE("the less common spatial layers train as PyTorch's do") {
  replay("transposed1d",
         nn::ConvTranspose1d(4, 2, 3, {.stride = 2, .padding = 1, .output_padding = 1, .groups = 2}),
         kSequences);
  replay("adaptive_max1d", nn::AdaptiveMaxPool1d(3), kSequences);
  replay("adaptive_max2d", nn::AdaptiveMaxPool2d({3, 2}), kImages);
  replay("adaptive_max3d", nn::AdaptiveMaxPool3d(2), kVolumes);
  replay("unpool1d", nn::MaxUnpool1d(2), kSequences, [](const auto& m, const Tensor& x) {
    const auto [maxima, indices] = max_pool1d_with_indices(x, 2);
    return m(maxima, indices, 7);
  });
  replay("unpool2d", nn::MaxUnpool2d(2), kImages, [](const auto& m, const Tensor& x) {
    const auto [maxima, indices] = max_pool2d_with_indices(x, 2);
    return m(maxima, indices, x.sizes());
  });
  replay("unpool3d", nn::MaxUnpool3d(2, {.padding = 1}), {1, 2, 2, 4},
         [](const auto& m, const Tensor& x) { return std::apply(m, max_pool3d_with_indices(x, 2, 2, 1)); });
  replay("lp1d", nn::LPPool1d(2, 3, {.stride = 2}), kSequences);
  replay("lp2d", nn::LPPool2d(4, {2, 3}, {.ceil_mode = true}), kImages);
  replay("lp3d", nn::LPPool3d(2, 2), kVolumes);
  replay("unfold", nn::Unfold({2, 3}, {.padding = 1, .stride = 2}), {1, 2, 3, 4});
  replay("fold", nn::Fold({4, 5}, 2, {.dilation = 2}), {1, 8, 6});
  replay("response", nn::LocalResponseNorm(2, {.alpha = 0.5}), kSequences);
  replay("channel_shuffle", nn::ChannelShuffle(2), kSequences);
  replay("Dropout1d", nn::Dropout1d(1), kRows);
}

TEST_CASE("fractional max pooling draws new strides, and gives the size that is asked for") {
  const Tensor x = randn({2, 3, 20, 30});
  const nn::FractionalMaxPool2d pool(2, {.output_ratio = {0.5, 0.7}});
  const auto [maxima, indices] = pool.forward_with_indices(x);
  CHECK(maxima.sizes() == IntArrayRef{2, 3, 10, 21});
  CHECK_SAME(maxima.flatten(2), x.flatten(2).gather(2, indices.flatten(2)));
  CHECK(!equal(pool(x), maxima));
  CHECK(nn::FractionalMaxPool3d(2, {.output_size = 3})(randn({2, 6, 7, 8})).sizes() ==
        IntArrayRef{2, 3, 3, 3});
  CHECK_ERROR(nn::FractionalMaxPool2d(2, {}), "either output_size or output_ratio");
  CHECK_ERROR(nn::FractionalMaxPool2d(2, {.output_ratio = 1.5}), "between 0 and 1");
}

TEST_CASE("losses train as PyTorch's do") {
  const Tensor weight = wave({4}).abs();
  const auto on_target = [](const auto& m, const Tensor& x) { return m(x, wave(kRows).abs()); };
  const auto on_labels = [](const auto& m, const Tensor& x) { return m(x, tensor({2, 0, 1})); };
  replay("mse", nn::MSELoss({.reduction = Reduction::Sum}), kRows, on_target);
  replay("l1", nn::L1Loss(), kRows, on_target);
  replay("smooth_l1", nn::SmoothL1Loss({.beta = 0.5}), kRows, on_target);
  replay("huber", nn::HuberLoss({.reduction = Reduction::None, .delta = 0.7}), kRows, on_target);
  replay("kl", nn::KLDivLoss({.reduction = Reduction::BatchMean}), kRows, on_target);
  replay("kl_of_logs", nn::KLDivLoss({.reduction = Reduction::Sum, .log_target = true}), kRows, on_target);
  replay("logits",
         nn::BCEWithLogitsLoss({.weight = weight, .reduction = Reduction::None, .pos_weight = weight + 1}),
         kRows, on_target);
  replay("bce", nn::BCELoss({.weight = weight}), kRows,
         [&](const auto& m, const Tensor& x) { return on_target(m, x.sigmoid()); });
  replay("nll", nn::NLLLoss({.weight = weight, .ignore_index = 0}), kRows, on_labels);
  replay("cross_entropy", nn::CrossEntropyLoss({.weight = weight, .label_smoothing = 0.1}), kRows, on_labels);
}

TEST_CASE("recurrent layers train as PyTorch's do, from zeros and from a given state") {
  const auto lstm_twice = [](const nn::LSTM& m, const Tensor& x) {
    const auto [output, state] = m(x, std::get<1>(m(x)));
    return joined({output, std::get<0>(state), std::get<1>(state)});
  };
  const auto gru_twice = [](const nn::GRU& m, const Tensor& x) {
    const auto [output, h] = m(x, std::get<1>(m(x)));
    return joined({output, h});
  };
  replay("lstm", nn::LSTM(2, 3), {4, 2}, lstm_twice);
  replay("lstm_deep",
         nn::LSTM(2, 3, {.num_layers = 2, .batch_first = true, .bidirectional = true, .proj_size = 2}),
         {3, 4, 2}, lstm_twice);
  replay("lstm_dropped", nn::LSTM(2, 2, {.num_layers = 2, .dropout = 1}), {4, 3, 2}, lstm_twice);
  replay("gru", nn::GRU(2, 3, {.batch_first = true}), {4, 2}, gru_twice);
  replay("gru_deep", nn::GRU(2, 2, {.num_layers = 2, .bias = false, .bidirectional = true}), {4, 3, 2},
         gru_twice);
  replay("lstm_cell", nn::LSTMCell(4, 2, {.bias = false}), kRows, [](const auto& m, const Tensor& x) {
    const auto [h, c] = m(x, m(x));
    return joined({h, c});
  });
  replay("gru_cell", nn::GRUCell(4, 2), {4}, [](const auto& m, const Tensor& x) { return m(x, m(x)); });
}

TEST_CASE("modules start from PyTorch's distributions") {
  manual_seed(0);
  const auto check_uniform = [](const nn::Module& module, double fan) {
    const Tensor values = joined(module.parameters()) * std::sqrt(fan);
    CHECK_CLOSE(stack({values.max(), -values.min(), values.std() * std::sqrt(3)}), ones({3}), 0.03);
  };
  check_uniform(nn::Conv1d(20, 100, 5, {.groups = 2}), 10 * 5);
  check_uniform(nn::ConvTranspose2d(100, 20, 3, {.groups = 2}), 10 * 3 * 3);
  check_uniform(nn::LSTM(7, 30, {.num_layers = 2, .proj_size = 9}), 30);
  check_uniform(nn::GRUCell(7, 40), 40);

  const nn::Embedding table(100, 60, {.padding_idx = -1});
  CHECK_CLOSE(table.weight.std(), ones({}), 0.03);
  CHECK_SAME(table.weight[99], zeros({60}));
  CHECK_VALUES(joined(nn::LayerNorm(2).parameters()), {1, 1, 0, 0});
  CHECK_VALUES(joined(nn::GroupNorm(1, 2).parameters()), {1, 1, 0, 0});
  CHECK_VALUES(joined({nn::RMSNorm(1).weight, nn::PReLU().weight}), {1.0, 0.25});
}

TEST_CASE("modules refuse bad settings and inputs by name") {
  CHECK_ERROR(nn::Conv1d(1, 1, 3, {.padding_mode = "mirror"}), "Conv1d:", "'mirror'");
  CHECK_ERROR(nn::Conv2d(1, 1, 3, {.padding = "full"}), "'full'");
  CHECK_ERROR(nn::ConvTranspose2d(1, 1, 2, {.stride = 2})(zeros({1, 2, 2}), {4, 6}), "from 4 to 5 columns");
  CHECK_ERROR(nn::Embedding(3, 2, {.padding_idx = 3}), "Embedding:", "padding_idx 3");
  CHECK_ERROR(nn::Embedding(3, 2, {.max_norm = 1})(tensor({-1})), "index -1");
  CHECK_ERROR(nn::GroupNorm(3, 4), "GroupNorm:", "3 groups");
  CHECK_ERROR(nn::InstanceNorm2d(3)(zeros({3, 4})), "InstanceNorm2d:", "[3, 4]");
  CHECK_ERROR(nn::Hardtanh({.min_val = 1}), "Hardtanh:", "below");
  CHECK_ERROR(nn::GRU(2, 3, {.proj_size = 1}), "GRU:", "proj_size");
  CHECK_ERROR(nn::LSTM(2, 3, {.proj_size = 3}), "LSTM:", "below hidden_size 3");
  CHECK_ERROR(nn::LSTM(2, 3)(zeros({5, 1, 4})), "LSTM:", "[L,N,2]", "[5, 1, 4]");
  CHECK_ERROR(nn::LSTM(2, 3)(zeros({0, 1, 2})), "at least one step");
  CHECK_ERROR(nn::LSTM(2, 3)(zeros({5, 2}), {zeros({1, 3}), Tensor()}), "both h and c");
  CHECK_ERROR(nn::GRU(2, 3)(zeros({5, 4, 2}), zeros({1, 1, 3})), "'h'", "[1, 4, 3]", "[1, 1, 3]");
  CHECK_ERROR(nn::GRUCell(2, 3)(zeros({4, 2}), zeros({3})), "GRUCell:", "[4, 3]");
}

TEST_SUITE_END();

}  // namespace tenon::test
