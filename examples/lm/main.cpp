// Loads a published language model, and then fine-tunes it, measures its perplexity or talks with it.

#include <fmt/format.h>
#include <tenon/lm.h>

#include <cmath>

#include "program.h"
#include "talking.h"
#include "training.h"

namespace {

namespace lm = tenon::lm;

lm::CausalLM load_model(const Flags& flags, tenon::Device device) {
  lm::PretrainedOptions options{.device = device, .quantize = flags.quantize};
  if (!flags.dtype.empty()) options.dtype = dtype_named(flags.dtype);
  if (flags.expert_parallel) options.expert_group = world();
  lm::CausalLM model = lm::CausalLM::from_pretrained(flags.model, options);
  if (!flags.adapter.empty()) lm::load_adapter(model, flags.adapter);
  if (!flags.data.empty() && flags.adapter.empty()) tenon::nn::add_lora(model, flags.lora);
  return model;
}

// Ranks that share experts save together. Otherwise only the first has the folders.
bool takes_part_in_saving(const std::string& folder, const Flags& flags) {
  const tenon::Tensor is_asked = tenon::tensor(!folder.empty());
  if (flags.expert_parallel) world().broadcast(is_asked);
  return is_asked.item<bool>() && (flags.expert_parallel || world().rank() == 0);
}

void run(Flags flags) {
  const tenon::Device device = set_up(flags);
  TENON_CHECK(flags.batch_size >= world().size(), "--batch-size {} is too small for {} ranks",
              flags.batch_size, world().size());
  TENON_CHECK(!flags.expert_parallel || !flags.prompt,
              "--prompt cannot be combined with --expert-parallel; save the adapter, and then run it alone");
  // Whatever can be wrong with the inputs shows before the weights are read.
  const lm::Config config = lm::Config::from_pretrained(flags.model);
  const auto tokenizer = lm::Tokenizer::from_pretrained(flags.model);
  TENON_CHECK(!flags.system || uses_chat(tokenizer, flags),
              "--system needs a chat, but this run treats prompts as plain text");
  std::optional<Dataset> training_data;
  std::optional<Dataset> measured;
  if (!flags.data.empty()) training_data = read_dataset(flags.data, tokenizer, config, flags);
  if (!flags.perplexity.empty()) measured = read_dataset(flags.perplexity, tokenizer, config, flags);

  lm::CausalLM model = load_model(flags, device);
  // Generating nothing still checks the options, which must not fail only after hours of training.
  if (training_data && flags.prompt) lm::generate(model, {0}, {.max_new_tokens = 0});
  if (training_data) {
    fine_tune(model, *std::move(training_data), flags);
    if (takes_part_in_saving(flags.save, flags)) lm::save_adapter(model, flags.save);
  }
  if (takes_part_in_saving(flags.merge, flags)) {
    tenon::nn::merge_lora(model);
    model.save_pretrained(flags.merge);
  }
  if (measured) {
    if (flags.windows > 0 && flags.windows < std::ssize(measured->examples))
      measured->examples.resize(flags.windows);
    const double loss = mean_loss(model, measured->examples, flags);
    fmt::print("perplexity {:.4f}, from a loss of {:.4f} on {} tokens\n", std::exp(loss), loss,
               targets_in(measured->examples));
  }
  const bool has_other_task = !flags.data.empty() || !flags.merge.empty() || measured;
  if (world().rank() == 0 && (flags.prompt || !has_other_task)) talk(model, tokenizer, flags);
}

}  // namespace

int main(int argc, char** argv) {
  return run_program([&] { run(parse_flags(argc, argv)); });
}
