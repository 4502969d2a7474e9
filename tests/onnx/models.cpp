// Whole networks and layers.

#include <tenon/lm.h>
#include <tenon/nn/spatial.h>
#include <tenon/nn/volumes.h>

#include <filesystem>

#include "cases.h"
#include "examples/moe/trainer/flags.h"
#include "examples/resnet/config.h"

// These headers use the same names for their models.
namespace bench {
#include "bench/models.h"
}
namespace moe_example {
#include "examples/moe/trainer/gpt.h"
}
namespace resnet_example {
#include "examples/resnet/resnet.h"
}

namespace tenon::test {
namespace {

using Inputs = std::function<Tensors(int64_t)>;

Inputs reals(DimVector sizes) {
  sizes.insert(0, 0);
  return [sizes](int64_t batch) mutable {
    sizes[0] = batch;
    return Tensors{randn(sizes)};
  };
}

Inputs tokens(int64_t symbols, int64_t length) {
  return [=](int64_t batch) { return Tensors{randint(symbols, {batch, length})}; };
}

template <class Model>
void write_module(const std::string& name, Model&& model, const Inputs& inputs,
                  onnx::SaveOptions options = {}) {
  model.eval();
  options.state = model.state_dict();
  const auto function = [&](const Tensors& in) {
    Tensors outputs;
    detail::append_tensors(outputs, model(in[0]));
    return outputs;
  };
  write_dynamic_case("model." + name, function, inputs, options);
}

// A few calls in training mode give the batch norms statistics other than 0 and 1.
template <class Model>
Model with_statistics(Model model, const Inputs& inputs) {
  const NoGradGuard no_grad;
  for (int call = 0; call < 4; ++call) model(inputs(4)[0] * 2 + 1);
  return model;
}

struct UNet : nn::Module {
  nn::Sequential down{nn::Conv2d(3, 8, 3, {.padding = 1, .padding_mode = "reflect"}), nn::GroupNorm(2, 8),
                      nn::SiLU()};
  nn::Sequential middle{
      nn::AvgPool2d(2),
      nn::Conv2d(8, 8, 3, {.padding = 2, .dilation = 2, .groups = 4}),
      nn::InstanceNorm2d(8, {.affine = true}),
      nn::LeakyReLU(),
      nn::MaxPool2d(3, {.stride = 2, .ceil_mode = true}),
      nn::ConvTranspose2d(8, 6, 3, {.stride = 2, .padding = 1, .output_padding = 1, .groups = 2}),
      nn::Upsample({.scale_factor = 2, .mode = "bilinear"})};
  nn::Conv2d head{14, 4, 1};
  TENON_FIELDS(down, middle, head)

  Tensor operator()(const Tensor& x) const {
    const Tensor skip = down(x);
    return pixel_shuffle(head(cat({skip, middle(skip)}, 1)), 2).sigmoid();
  }
};

// It gives a token any number of experts, or none.
struct ThresholdRouter : nn::Module {
  nn::Linear scores{8, 4};
  TENON_FIELDS(scores)

  nn::RouterChoices operator()(const Tensor& x) const {
    return {.experts = scores(x) > 0.2, .probs = scores(x).sigmoid()};
  }
};

void write_vision(const std::string& resnet_folder) {
  write_module("mnist", with_statistics(bench::make_cnn(32, 3), reals({1, 28, 28})), reals({1, 28, 28}));
  write_module("mlp_with_external_data", bench::make_mlp(20, 300, 70), reals({20}), {.external_data = true});
  write_module("resnet20", with_statistics(bench::make_resnet(16), reals({3, 32, 32})), reals({3, 32, 32}));
  Config config{};
  config.blocks = {2, 2, 2, 2};
  config.classes.resize(1000);
  resnet_example::ResNet resnet(config);
  resnet.to(MemoryFormat::ChannelsLast);
  if (!resnet_folder.empty()) load_into(resnet, resnet_folder);
  write_module("resnet18", resnet, reals({3, 224, 224}));
  write_module("unet", UNet(), reals({3, 16, 16}));
  write_module(
      "volumes",
      with_statistics(
          nn::Sequential{nn::Conv3d(2, 4, 3, {.stride = {1, 2, 1}, .padding = 1}), nn::BatchNorm3d(4),
                         nn::MaxPool3d(2), nn::ConvTranspose3d(4, 2, 2, {.stride = 2, .output_padding = 1}),
                         nn::AvgPool3d(2), nn::Upsample({.scale_factor = 2, .mode = "trilinear"})},
          reals({2, 6, 8, 4})),
      reals({2, 6, 8, 4}));
  write_module("adaptive_max", nn::AdaptiveMaxPool2d({1, 2}), reals({3, 5, 6}));
  write_module("conv1d",
               with_statistics(
                   nn::Sequential{nn::Conv1d(3, 6, 4, {.padding = "same"}), nn::BatchNorm1d(6), nn::PReLU(),
                                  nn::MaxPool1d(2), nn::AvgPool1d(3, {.stride = 1, .padding = 1}),
                                  nn::AdaptiveAvgPool1d(4), nn::Flatten(), nn::RMSNorm(24)},
                   reals({3, 21})),
               reals({3, 21}));
}

void write_sequences() {
  write_module("lstm", nn::LSTM(6, 8, {.num_layers = 2, .batch_first = true}), reals({9, 6}));
  write_module("lstm_projected", nn::LSTM(6, 8, {.batch_first = true, .bidirectional = true, .proj_size = 3}),
               reals({4, 6}));
  write_module("gru", nn::GRU(6, 8, {.num_layers = 2, .batch_first = true, .bidirectional = true}),
               reals({9, 6}));
  write_module("gru_of_any_length", nn::GRU(6, 8, {.bias = false}), reals({3, 6}));
  write_module("lstm_cell", nn::LSTMCell(6, 8), reals({6}));
  const nn::LSTM lstm(6, 8, {.num_layers = 2, .bidirectional = true});
  write_dynamic_case(
      "model.lstm_with_state",
      [&](const Tensors& in) {
        const auto [output, state] = lstm(in[0], {in[1], in[2]});
        return Tensors{output, std::get<0>(state), std::get<1>(state)};
      },
      [](int64_t n) { return Tensors{randn({7, n, 6}), randn({4, n, 8}), randn({4, n, 8})}; },
      {.batch_dims = {1, 1, 1}});

  const nn::MultiheadAttention attention(16, 4, {.batch_first = true});
  write_dynamic_case(
      "model.attention_with_masks",
      [&](const Tensors& in) {
        const Tensor is_padding = arange(6) >= in[1].unsqueeze(1);
        const auto [y, weights] =
            attention(in[0], in[0], in[0], {.key_padding_mask = is_padding, .attn_mask = in[2]});
        const Tensor fused =
            std::get<0>(attention(in[0], y, y, {.key_padding_mask = is_padding, .need_weights = false}));
        return Tensors{y, weights, fused.index({arange(y.size(0)), in[1] - 1})};
      },
      [](int64_t n) { return Tensors{randn({n, 6, 16}), randint(1, 7, {n}), ones({6, 6}, kBool).triu(1)}; });

  write_module("gpt", bench::Gpt(65, 64, 128, 4), tokens(65, 64));
  for (const auto& entry :
       std::filesystem::directory_iterator(TENON_SOURCE_DIR "/tests/fixtures/lm/models")) {
    write_module("lm_" + entry.path().filename().string(),
                 lm::CausalLM::from_pretrained(entry.path(), {.dtype = kFloat32}), tokens(41, 11));
  }
}

void write_adapted() {
  nn::Sequential model{nn::Embedding(20, 32), nn::Linear(32, 64), nn::ReLU(), nn::MoE(64, 32, 4)};
  nn::add_lora(model, {.r = 2, .target_modules = {"1", "experts"}});
  for (const Tensor& parameter : model.parameters()) parameter.detach().normal_(0, 0.2);
  write_module("lora", model, tokens(20, 3));
  nn::quantize(model, nn::Quantization::Int4);
  write_module("quantised", model, tokens(20, 3));
}

void write_mixtures() {
  moe_example::Gpt gpt({}, {});
  gpt.eval();
  write_dynamic_case(
      "model.moe_gpt",
      [&](const Tensors& in) {
        const moe_example::Prediction prediction = gpt(in[0]);
        return Tensors{prediction.logits, prediction.routed[0].counts, prediction.routed[0].z_loss};
      },
      tokens(256, 64));
  // All tokens of the example choose the same experts.
  const Inputs uniform_example = [](int64_t n) {
    return Tensors{n == 2 ? ones({n, 4, 8}) : randn({n, 4, 8})};
  };
  write_module("moe", nn::MoE(8, 12, 8), uniform_example);
  write_module(
      "moe_with_groups",
      nn::MoE(8, 12, 8, {.scoring = nn::Scoring::Sigmoid, .groups = 4, .top_groups = 2, .shared_experts = 1}),
      uniform_example);
  write_module("moe_with_capacity", nn::MoE(8, 12, 4, {.capacity_factor = 0.8125}), uniform_example);
  write_module("moe_padded", nn::MoE(8, 12, 4, {.capacity_factor = 0.625, .pad_to_capacity = true}),
               uniform_example);
  write_module("moe_with_map", nn::MoEWith(ThresholdRouter(), nn::SwiGLUExperts(8, 12, 4), 4),
               uniform_example);
  std::vector<nn::Linear> experts;
  while (experts.size() < 4) experts.emplace_back(8, 5);
  write_module("moe_with_list", nn::MoEWith(nn::TopKRouter(8, 4, {}), nn::ExpertList(std::move(experts)), 4),
               uniform_example);
}

}  // namespace

void write_model_cases(const std::string& resnet_folder) {
  write_vision(resnet_folder);
  write_sequences();
  write_mixtures();
  write_adapted();
}

}  // namespace tenon::test
