#include "tenon/lm/generate.h"

#include <tenon/grad_mode.h>
#include <tenon/ops.h>

#include <algorithm>
#include <cmath>

#include "settings.h"

namespace tenon::lm {
namespace {

// A long prompt is read in pieces, which bounds the memory of its activations.
constexpr int64_t kPromptPiece = 512;

Json file_of(const CausalLM& model, const char* name) {
  const auto found = model.files.find(name);
  return found == model.files.end() ? Json() : within(name, [&] { return parse_object(found->second); });
}

// Gives every option a value.
GenerationOptions with_defaults(GenerationOptions options, const CausalLM& model) {
  const Json generation = file_of(model, "generation_config.json");
  const auto fill = []<class T>(std::optional<T>& option, const T& value) {
    option = option.value_or(value);
  };
  within("generation_config.json", [&] {
    Settings file(generation);
    fill(options.max_new_tokens, file.size("max_new_tokens", 20, 0));
    fill(options.min_new_tokens, file.size("min_new_tokens", 0, 0));
    fill(options.do_sample, file.flag("do_sample"));
    fill(options.temperature, file.number("temperature", 1));
    fill(options.top_k, file.size("top_k", 50, 0));
    fill(options.top_p, file.number("top_p", 1));
    fill(options.repetition_penalty, file.number("repetition_penalty", 1));
    if (file.has("eos_token_id")) fill(options.eos_token_id, file.integers("eos_token_id"));
    for (const char* neutral : {"num_beams", "num_beam_groups", "num_return_sequences",
                                "encoder_repetition_penalty", "guidance_scale"})
      file.require(neutral, 1);
    if (*options.do_sample) {
      file.require("typical_p", 1);
    } else {
      file.ignore({"typical_p", "min_p", "top_h", "epsilon_cutoff", "eta_cutoff"});
    }
    file.ignore({"_from_model_config", "bos_token_id", "cache_implementation", "early_stopping",
                 "length_penalty", "max_length", "output_attentions", "output_hidden_states", "pad_token_id",
                 "transformers_version", "use_cache"});
    file.refuse_unread([](const std::string& key) {
      return !key.starts_with('_') && key.find("assistant") == std::string::npos;
    });
  });
  const Json config = file_of(model, "config.json");
  fill(options.eos_token_id, Settings(config).integers("eos_token_id"));
  return options;
}

void check_options(const GenerationOptions& o) {
  TENON_CHECK(*o.max_new_tokens >= 0 && *o.min_new_tokens >= 0,
              "max_new_tokens and min_new_tokens must not be negative, got {} and {}", *o.max_new_tokens,
              *o.min_new_tokens);
  TENON_CHECK(*o.repetition_penalty > 0 && std::isfinite(*o.repetition_penalty),
              "repetition_penalty must be positive, got {}", *o.repetition_penalty);
  if (!*o.do_sample) return;
  TENON_CHECK(*o.temperature > 0 && std::isfinite(*o.temperature),
              "the temperature must be positive, got {}; for the likeliest token, set do_sample to false",
              *o.temperature);
  TENON_CHECK(*o.top_k >= 0, "top_k must not be negative, got {}", *o.top_k);
  TENON_CHECK(*o.top_p >= 0 && *o.top_p <= 1, "top_p must be from 0 to 1, got {}", *o.top_p);
}

int64_t sample(const Tensor& logits, const GenerationOptions& options) {
  const int64_t count = *options.top_k == 0 ? logits.numel() : std::min(*options.top_k, logits.numel());
  const auto [best, tokens] = logits.topk(count);
  // Less the largest logit, a tiny temperature cannot make them overflow.
  Tensor probabilities = ((best - best[0]).to(kFloat64) / *options.temperature).softmax(0);
  if (*options.top_p < 1) {
    const int64_t short_of_sum = (probabilities.cumsum(0) < *options.top_p).sum().item<int64_t>();
    probabilities = probabilities.slice(0, 0, short_of_sum + 1);
  }
  return tokens[probabilities.multinomial(1).item<int64_t>()].item<int64_t>();
}

int64_t choose(const Tensor& raw_logits, const std::set<int64_t>& seen, bool may_end,
               const GenerationOptions& options) {
  const Tensor logits = raw_logits.flatten().to(kCPU, kFloat32);
  TENON_CHECK(std::isfinite(logits.max().item<float>()),
              "the model's logits are not finite; with float16, try bfloat16 or float32");
  auto* values = logits.data_ptr<float>();
  if (const auto penalty = static_cast<float>(*options.repetition_penalty); penalty != 1) {
    for (const int64_t token : seen)
      values[token] = values[token] < 0 ? values[token] * penalty : values[token] / penalty;
  }
  for (const int64_t token : *options.eos_token_id) {
    if (!may_end && token >= 0 && token < logits.numel()) values[token] = -INFINITY;
  }
  return *options.do_sample ? sample(logits, options) : logits.argmax().item<int64_t>();
}

// Reads the part of `tokens` that the cache lacks, and at least the last token, whose logits it returns.
Tensor read(const CausalLM& model, IntArrayRef tokens, PromptCache& known) {
  const auto shared =
      std::ranges::mismatch(known.tokens, tokens.slice(0, tokens.size() - 1)).in1 - known.tokens.begin();
  known.tokens.resize(shared);
  known.cache.length = shared;
  while (true) {
    const IntArrayRef piece = tokens.slice(
        known.tokens.size(), std::min<size_t>(kPromptPiece, tokens.size() - known.tokens.size()));
    Tensor logits =
        model(tensor(piece.vec(), kInt64).unsqueeze(0), {.cache = &known.cache, .only_last = true});
    known.tokens.insert(known.tokens.end(), piece.begin(), piece.end());
    if (known.tokens.size() == tokens.size()) return logits;
  }
}

}  // namespace

std::vector<int64_t> generate(const CausalLM& model, IntArrayRef prompt, const GenerationOptions& options) {
  return within("generate", [&] {
    const GenerationOptions settled = with_defaults(options, model);
    check_options(settled);
    TENON_CHECK(!prompt.empty(), "the prompt needs at least one token");
    std::set<int64_t> seen(prompt.begin(), prompt.end());
    for (const int64_t token : {*seen.begin(), *seen.rbegin()})
      TENON_CHECK(token >= 0 && token < model.config.vocab_size,
                  "the prompt has the token {}, but the vocabulary has {}", token, model.config.vocab_size);

    const NoGradGuard no_grad;
    PromptCache own;
    PromptCache& known = options.prompt_cache ? *options.prompt_cache : own;
    std::vector<int64_t> all = prompt.vec();
    std::vector<int64_t> added;
    while (std::ssize(added) < *settled.max_new_tokens) {
      const int64_t token =
          choose(read(model, all, known), seen, std::ssize(added) >= *settled.min_new_tokens, settled);
      all.push_back(token);
      added.push_back(token);
      seen.insert(token);
      const bool goes_on = !options.on_token || options.on_token(token);
      if (!goes_on || std::ranges::count(*settled.eos_token_id, token) > 0) break;
    }
    return added;
  });
}

}  // namespace tenon::lm
