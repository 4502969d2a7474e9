// Loads a pretrained GPT-2, fine-tunes it if given a text, and continues a prompt.

#include <fmt/format.h>
#include <tenon/lm/tokenizer.h>

#include <chrono>
#include <filesystem>

#include "checkpointer.h"
#include "dashboard.h"
#include "flags.h"
#include "gpt2.h"
#include "model_folder.h"
#include "program.h"
#include "training_profile.h"

namespace {

using tenon::lm::Tokenizer;

constexpr int64_t kStepsPerReport = 10;

int64_t end_of_text(const Tokenizer& tokenizer) {
  const std::optional<int64_t> id = tokenizer.token_to_id("<|endoftext|>");
  TENON_CHECK(id, "the vocabulary has no token '<|endoftext|>'");
  return *id;
}

Tensor encode(const Tokenizer& tokenizer, std::string_view text, const std::string& source) try {
  return tenon::tensor(tokenizer.encode(text), tenon::kInt64);
} catch (const tenon::Error& error) {
  TENON_FAIL("{}: {}", source, error.what());
}

// Windows [batch, length + 1] predict each token from those before it.
Tensor loss_of(const Gpt2& model, const Tensor& windows) {
  return tenon::cross_entropy(model(windows.slice(1, 0, -1)).flatten(0, 1), windows.slice(1, 1).flatten());
}

double held_out_loss(Gpt2& model, const Tensor& tokens, const Flags& flags) {
  const tenon::NoGradGuard no_grad;
  model.eval();
  const Tensor windows =
      tokens.unfold(0, flags.context + 1, flags.context).slice(0, 0, flags.held_out_windows);
  double total = 0;
  for (const Tensor& batch : windows.split(flags.batch_size)) {
    total += loss_of(model, batch.to(tenon::Device(flags.device))).item<double>() *
             static_cast<double>(batch.size(0));
  }
  return total / static_cast<double>(windows.size(0));
}

void train(Gpt2& model, const Tensor& tokens, const Flags& flags, Dashboard& dashboard) {
  const std::vector<Tensor> parameters = model.parameters();
  tenon::optim::AdamW optimizer(parameters, {.lr = flags.lr});
  tenon::optim::WarmupCosineLR schedule(optimizer, flags.steps / 10, flags.steps);
  tenon::optim::GradScaler scaler({.enabled = precision_of(flags) == tenon::kFloat16});
  tenon::distributed::DataParallel parallel(model, {.shard_optimizer_state = flags.shard_optimizer});
  Checkpointer run(flags, flags.steps,
                   {{"model", model},
                    {"optimizer", optimizer},
                    {"schedule", schedule},
                    {"scaler", scaler},
                    {"curves", dashboard}},
                   {{"program", "gpt2"},
                    {"--model", fingerprint(model.transformer.wpe.weight.cpu())},
                    {"--data", fingerprint(tokens)},
                    {"--batch-size", std::to_string(flags.batch_size)},
                    {"--context", std::to_string(flags.context)},
                    {"--lr", fmt::to_string(flags.lr)}});

  const Tensor all_windows = tokens.unfold(0, flags.context + 1, 1);
  const int64_t step_tokens = flags.batch_size * flags.context;
  auto progress = tenon::ProgressBar::of_steps(flags.steps, step_tokens, "tokens");
  progress.skip(run.steps_done() * step_tokens);
  model.train();
  while (!run.finished()) {
    const int64_t step = run.steps_done() + 1;
    const auto [windows, weight] = draw_windows(all_windows, flags.batch_size);
    const tenon::AutocastGuard autocast(precision_of(flags));
    optimizer.zero_grad();
    const Tensor loss = loss_of(model, windows.to(tenon::Device(flags.device))) * weight;
    parallel.backward(scaler.scale(loss));
    scaler.unscale_(optimizer);
    nn::clip_grad_norm_(parameters, 1);
    scaler.step(optimizer);
    scaler.update();
    schedule.step();

    const double value = mean_over_ranks(loss);
    dashboard.record_loss(step, value);
    progress.advance(step_tokens, value);
    if (step % kStepsPerReport == 0 || step == flags.steps) progress.report();
    run.end_step();
  }
}

void fine_tune(Gpt2& model, const Tensor& tokens, const Flags& flags) {
  const int64_t held_out = tokens.numel() / 10;
  TENON_CHECK(
      held_out > flags.context,
      "{} is too short: it has {} tokens, and needs {} for its last tenth to hold one window of --context {}",
      flags.data, tokens.numel(), 10 * (flags.context + 1), flags.context);
  fmt::print("fine-tuning on {} tokens of {}\n", tokens.numel() - held_out, flags.data);
  fmt::print("held-out loss before {:.4f}\n", held_out_loss(model, tokens.slice(0, -held_out), flags));
  Dashboard dashboard(flags, flags.model + " on " + flags.data);
  TrainingProfile profile(flags.profile);
  train(model, tokens.slice(0, 0, -held_out), flags, dashboard);
  profile.report();
  const double loss = held_out_loss(model, tokens.slice(0, -held_out), flags);
  fmt::print("held-out loss after {:.4f}\n", loss);
  dashboard.finish("loss/held out", loss);
}

Tensor choose_token(const Tensor& logits, const Flags& flags) {
  if (flags.temperature == 0) return logits.argmax(-1, /*keepdim*/ true);
  const auto [best, tokens] = logits.topk(std::min(flags.top_k, logits.size(-1)));
  return tokens.gather(-1, (best / flags.temperature).softmax(-1).multinomial(1));
}

// Prints the prompt and each token as it comes, and returns the new ones.
std::vector<int64_t> generate(const Gpt2& model, const Tokenizer& tokenizer, Tensor input,
                              const Flags& flags) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<KeyValueCache> caches(model.transformer.h.size(), {.capacity = input.size(1) + flags.tokens});
  std::vector<int64_t> tokens;
  tenon::lm::TextStream text(tokenizer);
  std::cout << '\n' << flags.prompt;
  while (std::ssize(tokens) < flags.tokens) {
    const Tensor logits = model.logits_of(model.transformer(input, caches).select(1, -1));
    TENON_CHECK(logits.max().isfinite().item<bool>(), "the model's outputs are not finite");
    input = choose_token(logits, flags);
    if (tokens.emplace_back(input.item<int64_t>()) == end_of_text(tokenizer)) break;
    std::cout << text.push(tokens.back()) << std::flush;
  }
  std::cout << text.finish();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  fmt::print("\n\ngenerated {} tokens at {:.1f} tokens/s\n", tokens.size(),
             static_cast<double>(tokens.size()) / time.count());
  return tokens;
}

void save_like_source(const Gpt2& model, const Flags& flags) {
  std::map<std::string, std::string> files;
  for (const char* name : {"config.json", "generation_config.json", "vocab.json", "merges.txt",
                           "tokenizer.json", "tokenizer_config.json"}) {
    if (const std::string path = flags.model + "/" + name; std::filesystem::exists(path))
      files[name] = read_file(path);
  }
  save_model(model.state_dict(), files, flags.save);
}

void run(Flags flags) {
  const tenon::Device device = set_up(flags);
  const Config config = read_config(flags.model);
  const auto tokenizer = Tokenizer::from_pretrained(flags.model);
  TENON_CHECK(tokenizer.size() <= config.vocab_size, "the tokenizer has {} tokens, but the model only {}",
              tokenizer.size(), config.vocab_size);
  const Tensor prompt = flags.prompt.empty() ? tenon::tensor({end_of_text(tokenizer)})
                                             : encode(tokenizer, flags.prompt, "--prompt");
  TENON_CHECK(prompt.numel() + flags.tokens <= config.n_positions,
              "the prompt's {} tokens and --tokens {} exceed the model's {} positions", prompt.numel(),
              flags.tokens, config.n_positions);
  TENON_CHECK(flags.data.empty() || flags.context <= config.n_positions,
              "--context {} exceeds the model's {} positions", flags.context, config.n_positions);
  tenon::StateDict dump = {{"prompt", prompt}};
  if (!flags.data.empty()) dump["data"] = encode(tokenizer, read_file(flags.data), flags.data);

  Gpt2 model = nn::on_meta([&] { return Gpt2(config); });
  tenon::load_into(model, flags.model, {.device = device});
  fmt::print("loaded {} (device {}, threads {})\n", flags.model, device.str(), tenon::get_num_threads());
  if (!flags.data.empty()) fine_tune(model, dump["data"], flags);
  if (!flags.save.empty()) save_like_source(model, flags);

  const tenon::NoGradGuard no_grad;
  model.eval();
  const Tensor input = prompt.unsqueeze(0).to(device);
  if (flags.tokens > 0)
    dump["generated"] = tenon::tensor(generate(model, tokenizer, input, flags), tenon::kInt64);
  if (!flags.dump.empty()) {
    dump["logits"] = model(input)[0];
    tenon::save(dump, flags.dump);
  }
}

}  // namespace

int main(int argc, char** argv) {
  return run_program([&] { run(parse_flags(argc, argv)); });
}
