#include "training.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <tenon/lm.h>

#include "checkpointer.h"
#include "expert_shares.h"
#include "program.h"
#include "training_profile.h"

namespace {

namespace lm = tenon::lm;
namespace nn = tenon::nn;
using tenon::Tensor;
using Examples = std::vector<lm::Example>;

constexpr int64_t kStepsPerReport = 10;
// A pass with more tokens recomputes its activations, so that its memory stays small beside the weights.
constexpr int64_t kMostTokensKept = 640;

int64_t tokens_in(const Examples& examples) {
  int64_t count = 0;
  for (const lm::Example& example : examples) count += std::ssize(example.tokens);
  return count;
}

// Takes the end of a text, which no training window then continues, or else examples from all over the file.
Examples take_held_out(Dataset& data, int64_t most) {
  const int64_t size = std::ssize(data.examples);
  const int64_t count = std::min(most, size / 10);
  Examples held_out;
  for (int64_t i = count; i > 0; --i) {
    const auto example =
        data.is_plain_text ? data.examples.end() - 1 : data.examples.begin() + (i * size / count - 1);
    held_out.insert(held_out.begin(), std::move(*example));
    data.examples.erase(example);
  }
  return held_out;
}

// The examples in an endless order, which is shuffled anew for each epoch. A position decides its example, so
// a resumed run needs no state.
class ShuffledExamples {
 public:
  ShuffledExamples(const Examples& examples, int64_t seed) : examples_(examples), seed_(seed) {}

  Examples range(int64_t first, int64_t count) {
    Examples taken;
    const int64_t size = std::ssize(examples_);
    for (int64_t position = first; position < first + count; ++position) {
      if (std::exchange(epoch_, position / size) != position / size)
        order_ = tenon::randperm(size, tenon::Generator((static_cast<uint64_t>(seed_) << 32) + epoch_));
      taken.push_back(examples_[order_[position % size].item<int64_t>()]);
    }
    return taken;
  }

 private:
  const Examples& examples_;
  int64_t seed_;
  int64_t epoch_ = -1;
  Tensor order_;
};

tenon::Metadata settings_of(const lm::CausalLM& model, const nn::LoraParameters& adapters,
                            const Examples& examples, const Flags& flags) {
  std::vector<int64_t> numbers;
  for (const lm::Example& example : examples) {
    numbers.insert(numbers.end(), example.tokens.begin(), example.tokens.end());
    numbers.insert(numbers.end(), example.labels.begin(), example.labels.end());
  }
  const Tensor some_weights = model.model.embed_tokens(
      tenon::arange(std::min<int64_t>(model.config.vocab_size, 256), model.device()));
  const nn::LoRA* first = nullptr;
  model.for_each<nn::LoRA>(
      [&](const std::string& /*name*/, const nn::LoRA& adapter) { first = first ? first : &adapter; });
  return {{"program", "lm"},
          {"--model, --dtype and --quantize",
           fmt::format("{}, {}, {}", fingerprint(some_weights.cpu()),
                       fingerprint(model.files.at("config.json")), static_cast<int>(flags.quantize))},
          {"--data",
           fingerprint({reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int64_t)})},
          {"--batch-size", std::to_string(flags.batch_size)},
          {"--accumulate", std::to_string(flags.accumulate)},
          {"--lr", fmt::to_string(flags.lr)},
          {"--targets", flags.adapter.empty() ? fmt::to_string(fmt::join(flags.lora.target_modules, ","))
                                              : fmt::format("{} loaded matrices", adapters.tensors.size())},
          {"--lora-rank, --lora-alpha and --lora-dropout", first->extra_repr()}};
}

class Trainer {
 public:
  Trainer(lm::CausalLM& model, const Flags& flags, int64_t steps)
      : adapters(model),
        optimizer(adapters.parameters(), {.lr = flags.lr, .weight_decay = 0}),
        schedule(optimizer, steps / 10, steps),
        scaler({.enabled = precision_of(flags) == tenon::kFloat16 || model.dtype() == tenon::kFloat16}),
        shares(model),
        parallel_(adapters, {.shard_optimizer_state = flags.shard_optimizer}),
        model_(model),
        flags_(flags) {}

  /// Takes one step of the optimizer, and returns the examples' mean loss.
  double step(const Examples& examples) {
    optimizer.zero_grad();
    Tensor total = tenon::zeros({});
    for (int64_t pass = 0; pass < flags_.accumulate; ++pass) {
      Examples own;
      for (int64_t i = world().rank(); i < flags_.batch_size; i += world().size())
        own.push_back(examples[pass * flags_.batch_size + i]);
      // Ranks that share experts must all recompute, or none.
      const Tensor longest = tenon::tensor(tokens_in(own));
      world().all_reduce(longest, tenon::distributed::ReduceOp::Max);
      model_.model.recompute = flags_.recompute || longest.item<int64_t>() > kMostTokensKept;
      const tenon::AutocastGuard autocast(precision_of(flags_));
      // Every label of the step counts alike, however the examples fall into passes and ranks.
      const double share =
          static_cast<double>(targets_in(own) * world().size()) / static_cast<double>(targets_in(examples));
      const Tensor loss = model_.loss(own) * share;
      shares.count_pass();
      pass + 1 < flags_.accumulate ? scaler.scale(loss).backward() : parallel_.backward(scaler.scale(loss));
      total += loss.detach().cpu();
    }
    scaler.unscale_(optimizer);
    nn::clip_grad_norm_(adapters.parameters(), 1);
    scaler.step(optimizer);
    scaler.update();
    schedule.step();
    return mean_over_ranks(total);
  }

  nn::LoraParameters adapters;
  tenon::optim::AdamW optimizer;
  tenon::optim::WarmupCosineLR schedule;
  tenon::optim::GradScaler scaler;
  ExpertShares shares;

 private:
  tenon::distributed::DataParallel parallel_;
  lm::CausalLM& model_;
  const Flags& flags_;
};

}  // namespace

double mean_loss(lm::CausalLM& model, const Examples& examples, const Flags& flags) {
  const tenon::NoGradGuard no_grad;
  model.eval();
  // Only the cross entropy is a measure of the text.
  const double balance = std::exchange(model.config.router_aux_loss_coef, 0);
  double total = 0;
  for (auto first = examples.begin(); first != examples.end();) {
    const Examples batch(first, first + std::min(flags.batch_size, examples.end() - first));
    total += model.loss(batch).item<double>() * static_cast<double>(targets_in(batch));
    first += std::ssize(batch);
  }
  model.config.router_aux_loss_coef = balance;
  return total / static_cast<double>(targets_in(examples));
}

void fine_tune(lm::CausalLM& model, Dataset data, const Flags& flags) {
  const Examples held_out = take_held_out(data, flags.held_out);
  const int64_t size = std::ssize(data.examples);
  const int64_t per_step = flags.batch_size * flags.accumulate;
  const int64_t steps = flags.epochs > 0 ? (flags.epochs * size + per_step - 1) / per_step : flags.steps;
  Trainer trainer(model, flags, steps);
  Dashboard dashboard(flags, flags.model + " on " + flags.data);
  if (world().rank() == 0 && flags.save.empty() && flags.merge.empty())
    fmt::print("without --save or --merge, the adapter will not be kept\n");

  int64_t weights = 0;
  for (const Tensor& parameter : trainer.adapters.parameters()) weights += parameter.numel();
  fmt::print("training {} weights on {} {} with {} tokens, and holding out {}; {} steps make {:.2f} epochs\n",
             weights, size, data.is_plain_text ? "windows" : "examples", tokens_in(data.examples),
             held_out.size(), steps, static_cast<double>(steps * per_step) / static_cast<double>(size));
  Checkpointer run(flags, steps,
                   {{"adapters", trainer.adapters},
                    {"optimizer", trainer.optimizer},
                    {"schedule", trainer.schedule},
                    {"scaler", trainer.scaler},
                    {"shares", trainer.shares},
                    {"curves", dashboard}},
                   settings_of(model, trainer.adapters, data.examples, flags));
  if (!held_out.empty() && run.steps_done() == 0) {
    const double loss = mean_loss(model, held_out, flags);
    fmt::print("held-out loss before {:.4f}\n", loss);
    dashboard.record("loss/held out", 0, loss);
  }

  ShuffledExamples order(data.examples, flags.seed);
  // Steps differ in length, so the bar counts each as the mean.
  const int64_t step_tokens = std::max<int64_t>(tokens_in(data.examples) * per_step / size, 1);
  auto progress = tenon::ProgressBar::of_steps(steps, step_tokens, "tokens");
  progress.skip(run.steps_done() * step_tokens);
  TrainingProfile profile(flags.profile);
  model.train();
  while (!run.finished()) {
    const int64_t step = run.steps_done() + 1;
    const double loss = trainer.step(order.range(run.steps_done() * per_step, per_step));
    dashboard.record_loss(step, loss);
    trainer.shares.end_step(step, dashboard);
    progress.advance(step_tokens, loss);
    if (step == 1 || step % kStepsPerReport == 0 || step == steps) progress.report();
    run.end_step();
  }
  profile.report();
  trainer.shares.print();
  trainer.optimizer.zero_grad();

  // Without held-out data, one batch of the training data shows whether the last step ruined the model.
  const double loss = mean_loss(model, held_out.empty() ? order.range(0, 1) : held_out, flags);
  if (!held_out.empty()) fmt::print("held-out loss after {:.4f}\n", loss);
  dashboard.finish(held_out.empty() ? "loss/one example" : "loss/held out", loss);
}
