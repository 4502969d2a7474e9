#pragma once

#include <tenon/lm/generate.h>
#include <tenon/lm/tokenizer.h>

#include "run_flags.h"

struct Flags : RunFlags {
  std::string model;
  std::string dtype;  ///< empty for the model's own
  tenon::nn::Quantization quantize = tenon::nn::Quantization::None;
  std::string adapter;
  /// The folder for the merged model.
  std::string merge;

  std::optional<std::string> prompt;
  std::optional<std::string> system;
  bool complete = false;
  std::optional<tenon::lm::ChatFormat> chat_format;
  tenon::lm::GenerationOptions generation = {.max_new_tokens = 512};

  std::string perplexity;
  int64_t windows = 0;  ///< 0 for all of them

  std::string data;
  int64_t steps = 100;
  int64_t epochs = 0;  ///< replaces `steps`, unless it is 0
  int64_t batch_size = 2;
  int64_t accumulate = 1;
  int64_t context = 0;  ///< 0 for the default of the kind of data
  double lr = 2e-4;
  int64_t held_out = 16;
  bool recompute = false;
  bool expert_parallel = false;
  tenon::nn::LoraOptions lora = {
      .r = 8, .lora_alpha = 16, .target_modules = {"q_proj", "k_proj", "v_proj", "o_proj"}};
};

/// Throws on a wrong flag. After --help it exits.
Flags parse_flags(int argc, char** argv);

/// Whether prompts and completions are turns of a chat, and not plain text.
inline bool uses_chat(const tenon::lm::Tokenizer& tokenizer, const Flags& flags) {
  return !flags.complete && (flags.chat_format || tokenizer.has_chat_template());
}
