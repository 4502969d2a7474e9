#include "flags.h"

#include "command_line.h"

Flags parse_flags(int argc, char** argv) {
  Flags flags;
  CLI::App app("Generates text with a pretrained GPT-2, after fine-tuning it if given a text.", "gpt2");
  app.option_defaults()->always_capture_default()->take_last();
  app.add_option("--model", flags.model, "A folder as Hugging Face publishes it; ./run gpt2 fetches one")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("--prompt", flags.prompt, "The text to continue");
  add_size(app, "--tokens", flags.tokens, "The most tokens to generate", 0);
  app.add_option("--temperature", flags.temperature, "0 takes the likeliest token")
      ->check(CLI::Range(0.0, 100.0));
  add_size(app, "--top-k", flags.top_k, "With a temperature, how many tokens to choose among");
  app.add_option("--data", flags.data, "A text in UTF-8 to fine-tune on")->check(CLI::ExistingFile);
  add_size(app, "--steps", flags.steps, "Steps of the optimizer");
  add_size(app, "--batch-size", flags.batch_size, "Windows in a step");
  add_size(app, "--context", flags.context, "Tokens in a window");
  app.add_option("--lr", flags.lr, "AdamW's peak learning rate")->check(check_positive);
  add_size(app, "--held-out-windows", flags.held_out_windows,
           "The most windows of the text's last tenth to test on");
  app.add_option("--dump", flags.dump, "Write the tokens and the prompt's logits to this safetensors file")
      ->check(check_writable);
  parse_command_line(app, flags, argc, argv, SaveTarget::Folder);
  if (flags.data.empty()) refuse_training_flags(app);
  return flags;
}
