#include "flags.h"

#include "command_line.h"

namespace {

using tenon::lm::ChatFormat;
using tenon::nn::Quantization;

template <class Choice, class Target>
void add_choice(CLI::App& app, const char* name, Target& target, const std::map<std::string, Choice>& choices,
                const char* help) {
  app.add_option_function<std::string>(
         name, [&target, choices](const std::string& given) { target = choices.at(given); }, help)
      ->check(CLI::IsMember(choices));
}

void add_generation_flags(CLI::App& app, Flags& flags) {
  tenon::lm::GenerationOptions& options = flags.generation;
  app.add_option("--prompt", flags.prompt,
                 "Answer this and end; without it or another task, chat on standard input");
  app.add_option("--system", flags.system, "The chat's system message");
  app.add_flag("--complete", flags.complete,
               "Treat prompts as plain text to continue, even with a chat model");
  add_choice<ChatFormat>(app, "--chat-format", flags.chat_format,
                         {{"chatml", ChatFormat::ChatML},
                          {"granite", ChatFormat::Granite},
                          {"llama3", ChatFormat::Llama3},
                          {"mistral", ChatFormat::Mistral}},
                         "For a model whose own template is missing or unknown");
  add_size(app, "--tokens", *options.max_new_tokens, "The most tokens in an answer", 0);
  app.add_option("--temperature", options.temperature,
                 "0 takes the likeliest token; the model's own by default")
      ->check(CLI::Range(0.0, 100.0));
  app.add_option("--top-k", options.top_k, "Draw from so many of the likeliest tokens, or from all with 0")
      ->check(CLI::NonNegativeNumber.description(""));
  app.add_option("--top-p", options.top_p, "Draw from the likeliest tokens that reach this probability")
      ->check(CLI::Range(0.0, 1.0));
  app.add_option("--repetition-penalty", options.repetition_penalty,
                 "Above 1, a token that has occurred is less likely")
      ->check(check_positive);
}

void add_training_flags(CLI::App& app, Flags& flags) {
  app.add_option("--data", flags.data, "Fine-tune on this plain text, or on these JSON lines")
      ->check(CLI::ExistingFile);
  add_size(app, "--steps", flags.steps, "Steps of the optimizer");
  add_size(app, "--epochs", flags.epochs, "Passes over the data, in place of --steps");
  app.get_option("--epochs")->default_str("")->excludes("--steps");
  add_size(app, "--batch-size", flags.batch_size, "Examples or windows in one pass through the model");
  add_size(app, "--accumulate", flags.accumulate, "Passes whose gradients make one step");
  add_size(app, "--context", flags.context,
           "Tokens in a window of text (256), or the most in an example (4096)", 2);
  app.get_option("--context")->default_str("");
  app.add_option("--lr", flags.lr, "AdamW's peak learning rate")->check(check_positive);
  add_size(app, "--held-out", flags.held_out, "The most examples or windows to test on; never over a tenth",
           0);
  app.add_flag("--recompute", flags.recompute,
               "Recompute activations in every pass, and not only in long ones");
  app.add_flag("--expert-parallel", flags.expert_parallel, "Spread the experts over the ranks");
  add_size(app, "--lora-rank", flags.lora.r, "The adapters' rank");
  app.add_option("--lora-alpha", flags.lora.lora_alpha, "The adapters are scaled by this over their rank")
      ->check(check_positive);
  app.add_option("--lora-dropout", flags.lora.lora_dropout, "Dropout on the adapters' inputs")
      ->check(CLI::Range(0.0, 0.99));
  app.add_option("--targets", flags.lora.target_modules,
                 "What to adapt: names of layers, experts or all-linear")
      ->delimiter(',')
      ->take_all();
}

void settle_outputs(Flags& flags, bool merges) {
  if (merges && flags.merge.empty()) flags.merge = std::exchange(flags.save, "");
  TENON_CHECK(!merges || !flags.merge.empty(), "--merge needs a folder, either after it or after --save");
  TENON_CHECK(!merges || !flags.data.empty() || !flags.adapter.empty(),
              "--merge needs an adapter, from --data or from --adapter");
  TENON_CHECK(flags.save.empty() || !flags.data.empty(),
              "--save writes the adapter that fine-tuning makes, so it needs --data");
  for (const std::string& folder : {flags.save, flags.merge}) {
    std::error_code absent;
    TENON_CHECK(!folder.ends_with(".safetensors"), "an adapter or a model is saved as a folder, got '{}'",
                folder);
    TENON_CHECK(!std::filesystem::equivalent(folder, flags.model, absent),
                "'{}' holds the original model; save to another folder", folder);
  }
  TENON_CHECK(!merges || !std::filesystem::exists(flags.merge + "/adapter_config.json"),
              "'{}' holds an adapter; merge into another folder", flags.merge);
  check_distinct_files({flags.save, flags.merge, flags.checkpoint, flags.plot, flags.dump, flags.data});
}

}  // namespace

Flags parse_flags(int argc, char** argv) {
  Flags flags;
  CLI::App app("Chats with a published language model, measures its perplexity, or fine-tunes it with LoRA.",
               "lm");
  app.option_defaults()->always_capture_default()->take_last();
  app.add_option("--model", flags.model,
                 "A folder as Hugging Face publishes it; ./run lm also takes a name, and fetches it")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("--dtype", flags.dtype, "Of the weights and activations; the model's own by default")
      ->check(CLI::IsMember({"float32", "bfloat16", "float16"}));
  add_choice<Quantization>(
      app, "--quantize", flags.quantize,
      {{"none", Quantization::None}, {"int8", Quantization::Int8}, {"int4", Quantization::Int4}},
      "Round the frozen weights while loading them");
  app.add_option("--adapter", flags.adapter, "Apply this adapter's folder; with --data, go on training it")
      ->check(CLI::ExistingDirectory);
  const CLI::Option* merge =
      app.add_option("--merge", flags.merge,
                     "Write the model with its adapter merged to this folder, or to that of --save")
          ->expected(0, 1)
          ->check([](const std::string& path) { return path.empty() ? "" : check_writable_model(path); });
  app.add_option("--perplexity", flags.perplexity,
                 "Measure the perplexity of this plain text, or of these JSON lines' answers")
      ->check(CLI::ExistingFile);
  add_size(app, "--windows", flags.windows, "Measure only the first so many windows or examples; 0 for all",
           0);
  app.add_option("--dump", flags.dump,
                 "Write the prompt's tokens and logits, and the answer's tokens, to this safetensors file")
      ->check(check_writable);
  add_generation_flags(app, flags);
  add_training_flags(app, flags);
  app.get_option("--dump")->needs("--prompt");
  parse_command_line(app, flags, argc, argv, SaveTarget::Adapter);

  if (flags.data.empty())
    refuse_training_flags(app, {"--steps", "--epochs", "--accumulate", "--held-out", "--recompute",
                                "--lora-rank", "--lora-alpha", "--lora-dropout", "--targets", "--ranks"});
  for (const char* flag : {"--lora-rank", "--lora-alpha", "--lora-dropout", "--targets"})
    TENON_CHECK(flags.adapter.empty() || app.count(flag) == 0,
                "{} describes a new adapter, but --adapter gives one already", flag);
  settle_outputs(flags, merge->count() > 0);
  tenon::lm::GenerationOptions& options = flags.generation;
  if (options.temperature || options.top_k || options.top_p) options.do_sample = options.temperature != 0;
  return flags;
}
