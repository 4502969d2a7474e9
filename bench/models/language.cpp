// The models that predict the next token: a Llama-style decoder, the same with experts, and an LSTM.

#include "task.h"

namespace {

constexpr int64_t kLength = 256;
constexpr int64_t kLayers = 4;
constexpr int64_t kHeads = 4;
constexpr int64_t kKeyHeads = 2;
constexpr int64_t kExperts = 8;
constexpr int64_t kTopK = 2;

nn::Linear projection(int64_t in, int64_t out) { return {in, out, {.bias = false}}; }

/// Causal attention with rotary positions, in which several heads share each key and value.
struct Attention : nn::Module {
  nn::Linear q_proj;
  nn::Linear k_proj;
  nn::Linear v_proj;
  nn::Linear o_proj;
  TENON_FIELDS(q_proj, k_proj, v_proj, o_proj)

  explicit Attention(int64_t width)
      : q_proj(projection(width, width)),
        k_proj(projection(width, width / kHeads * kKeyHeads)),
        v_proj(projection(width, width / kHeads * kKeyHeads)),
        o_proj(projection(width, width)) {}

  Tensor operator()(const Tensor& x) const {
    const auto heads = [&](const nn::Linear& project) {
      return project(x).view({x.size(0), x.size(1), -1, x.size(2) / kHeads}).transpose(1, 2);
    };
    const Tensor mixed = tenon::scaled_dot_product_attention(
        tenon::rotary_embedding(heads(q_proj)), tenon::rotary_embedding(heads(k_proj)), heads(v_proj), {}, 0,
        /*is_causal*/ true, std::nullopt, /*enable_gqa*/ true);
    return o_proj(mixed.transpose(1, 2).reshape(x.sizes()));
  }
};

template <class Mlp>
struct DecoderLayer : nn::Module {
  nn::RMSNorm attention_norm;
  Attention attention;
  nn::RMSNorm mlp_norm;
  Mlp mlp;
  TENON_FIELDS(attention_norm, attention, mlp_norm, mlp)

  DecoderLayer(int64_t width, Mlp mlp)
      : attention_norm({width}, {.eps = 1e-5}),
        attention(width),
        mlp_norm({width}, {.eps = 1e-5}),
        mlp(std::move(mlp)) {}

  Tensor operator()(Tensor x) const {
    x = x + attention(attention_norm(x));
    return x + mlp(mlp_norm(x));
  }
};

struct Decoder : nn::Module {
  nn::Embedding embedding;
  nn::Sequential layers;
  nn::RMSNorm norm;
  nn::Linear head;
  TENON_FIELDS(embedding, layers, norm, head)

  template <class MakeMlp>
  Decoder(int64_t symbols, int64_t width, const MakeMlp& make_mlp)
      : embedding(symbols, width), norm({width}, {.eps = 1e-5}), head(projection(width, symbols)) {
    for (int64_t layer = 0; layer < kLayers; ++layer) layers.push_back(DecoderLayer(width, make_mlp()));
  }
  Tensor operator()(const Tensor& tokens) const { return head(norm(layers(embedding(tokens)))); }
};

struct Recurrent : nn::Module {
  nn::Embedding embedding;
  nn::LSTM lstm;
  nn::Linear head;
  TENON_FIELDS(embedding, lstm, head)

  Recurrent(int64_t symbols, int64_t width)
      : embedding(symbols, width),
        lstm(width, width, {.num_layers = 2, .batch_first = true}),
        head(width, symbols) {}
  Tensor operator()(const Tensor& tokens) const { return head(std::get<0>(lstm(embedding(tokens)))); }
};

StateDict random_text(int64_t symbols, int64_t batch, int64_t length) {
  return {{"tokens", tenon::randint(symbols, {batch, length})},
          {"labels", tenon::randint(symbols, {batch * length})}};
}

constexpr auto kNextTokenLoss = [](const auto& model, const StateDict& batch) {
  return tenon::cross_entropy(model(batch["tokens"]).flatten(0, 1), batch["labels"]);
};

Sizes decoder_sizes(int64_t hidden, double scale) {
  // Rotary positions need heads of an even width.
  return {{"symbols", 4096},
          {"width", scaled(256, scale, 2 * kHeads)},
          {"hidden", scaled(hidden, scale)},
          {"length", kLength},
          {"layers", kLayers},
          {"heads", kHeads},
          {"key_heads", kKeyHeads}};
}

}  // namespace

Task llama(double scale) {
  Sizes sizes = decoder_sizes(704, scale);
  Decoder model(sizes["symbols"], sizes["width"],
                [&] { return nn::SwiGLU(sizes["width"], sizes["hidden"]); });
  return {std::move(model), sizes, random_text(sizes["symbols"], scaled(4, scale), kLength), kNextTokenLoss};
}

Task experts(double scale) {
  Sizes sizes = decoder_sizes(256, scale);
  sizes.insert({{"experts", kExperts}, {"top_k", kTopK}});
  Decoder model(sizes["symbols"], sizes["width"],
                [&] { return nn::MoE(sizes["width"], sizes["hidden"], kExperts, {.top_k = kTopK}); });
  return {std::move(model), sizes, random_text(sizes["symbols"], scaled(4, scale), kLength),
          [](const Decoder& decoder, const StateDict& batch) {
            Tensor loss = kNextTokenLoss(decoder, batch);
            decoder.for_each<nn::MoE>([&](const std::string& /*name*/, const nn::MoE& moe) {
              loss = loss + 0.01 * moe.aux_loss();
            });
            return loss;
          }};
}

Task lstm(double scale) {
  constexpr int64_t kSymbols = 1024;
  const int64_t width = scaled(256, scale);
  Recurrent model(kSymbols, width);
  Task task{std::move(model),
            {{"symbols", kSymbols}, {"width", width}},
            random_text(kSymbols, scaled(32, scale), 64),
            kNextTokenLoss};
  task.learning_rate = 1e-3;
  return task;
}
