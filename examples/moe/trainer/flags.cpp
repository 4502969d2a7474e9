#include "flags.h"

#include <stdexcept>

#include "command_line.h"

Flags parse_flags(int argc, char** argv) {
  Flags flags;
  ModelSizes& sizes = flags.sizes;
  CLI::App app("Trains a byte-level GPT whose blocks are mixtures of experts.", "moe");
  app.option_defaults()->always_capture_default()->take_last();
  app.add_option("--data", flags.data, "The text to learn; Tenon's own source by default")
      ->check(CLI::ExistingFile);
  add_size(app, "--experts", sizes.experts, "Experts in a block; 0 makes the blocks dense", 0);
  add_size(app, "--top-k", sizes.top_k, "Experts that a token goes to");
  add_size(app, "--expert-width", sizes.expert_width,
           "An expert's hidden width; a dense block has 4 times --width");
  add_size(app, "--layers", sizes.layers, "Blocks");
  add_size(app, "--heads", sizes.heads, "Attention heads");
  add_size(app, "--width", sizes.width, "Width of the residual stream");
  add_size(app, "--context", sizes.context, "Bytes in a window");
  add_size(app, "--steps", flags.steps, "Steps of the optimizer");
  add_size(app, "--batch-size", flags.batch_size, "Windows in a step");
  app.add_option("--lr", flags.lr, "AdamW's peak learning rate")->check(check_positive);
  add_size(app, "--sample", flags.sample_bytes, "Bytes of text to generate at the end", 0);
  app.add_option("--expert-parallel", flags.expert_ranks,
                 "Spread the experts over all the ranks, or over so many")
      ->expected(0, 1)
      ->default_str("0")
      ->check(CLI::NonNegativeNumber.description(""));
  parse_command_line(app, flags, argc, argv);
  if (sizes.width % sizes.heads != 0) {
    throw std::runtime_error("--width " + std::to_string(sizes.width) + " is not a multiple of --heads " +
                             std::to_string(sizes.heads));
  }
  return flags;
}
