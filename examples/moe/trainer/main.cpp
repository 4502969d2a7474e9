// Trains the GPT of gpt.h on a text. With `--experts 0` it is dense, at about the same work for each token.

#include <fmt/format.h>

#include <algorithm>

#include "checkpointer.h"
#include "dashboard.h"
#include "gpt.h"
#include "program.h"
#include "text.h"
#include "training_profile.h"

namespace {

constexpr int64_t kWarmupSteps = 100;
constexpr int64_t kStepsPerReport = 200;
constexpr int64_t kSharesPerRun = 200;
constexpr double kBalanceWeight = 0.01;

// Windows [batch, length + 1] predict each byte from those before it.
Prediction predict(const Gpt& model, const Tensor& windows) { return model(windows.slice(1, 0, -1)); }

Tensor loss_of(const Prediction& prediction, const Tensor& windows) {
  return tenon::cross_entropy(prediction.logits.flatten(0, 1), windows.slice(1, 1).flatten());
}

tenon::optim::AdamW make_optimizer(const Gpt& model, double lr) {
  std::vector<Tensor> matrices;
  std::vector<Tensor> gains;
  for (const Tensor& parameter : model.parameters())
    (parameter.dim() >= 2 ? matrices : gains).push_back(parameter);
  return tenon::optim::AdamW({{matrices, {.lr = lr, .betas = {0.9, 0.99}, .weight_decay = 0.1}},
                              {gains, {.lr = lr, .betas = {0.9, 0.99}, .weight_decay = 0}}});
}

tenon::Metadata settings_of(const Flags& flags, const Tensor& text) {
  const ModelSizes& sizes = flags.sizes;
  return {{"program", "moe"},
          {"--data", fingerprint(text)},
          {"--experts", std::to_string(sizes.experts)},
          {"--top-k", std::to_string(sizes.top_k)},
          {"--expert-width", std::to_string(sizes.expert_width)},
          {"--layers", std::to_string(sizes.layers)},
          {"--heads", std::to_string(sizes.heads)},
          {"--width", std::to_string(sizes.width)},
          {"--context", std::to_string(sizes.context)},
          {"--batch-size", std::to_string(flags.batch_size)},
          {"--lr", fmt::to_string(flags.lr)}};
}

void record_shares(const Prediction& prediction, int64_t step, Dashboard& dashboard) {
  for (size_t layer = 0; layer < prediction.routed.size(); ++layer) {
    const Tensor counts = prediction.routed[layer].counts.cpu().clone();
    world().all_reduce(counts);
    const Tensor shares = counts / counts.sum();
    for (int64_t expert = 0; expert < shares.numel(); ++expert) {
      dashboard.record(fmt::format("shares in layer {}/expert {}", layer + 1, expert + 1), step,
                       shares[expert].item<double>());
    }
  }
}

void train(Gpt& model, const Tensor& text, const Flags& flags, Dashboard& dashboard) {
  auto optimizer = make_optimizer(model, flags.lr);
  tenon::optim::WarmupCosineLR schedule(optimizer, std::min(kWarmupSteps, flags.steps), flags.steps,
                                        {.eta_min = flags.lr / 10});
  tenon::optim::GradScaler scaler({.enabled = precision_of(flags) == tenon::kFloat16});
  tenon::distributed::DataParallel parallel(model, {.shard_optimizer_state = flags.shard_optimizer});
  Checkpointer run(flags, flags.steps,
                   {{"model", model},
                    {"optimizer", optimizer},
                    {"schedule", schedule},
                    {"scaler", scaler},
                    {"curves", dashboard}},
                   settings_of(flags, text));

  const std::vector<Tensor> parameters = model.parameters();
  const Tensor all_windows = text.unfold(0, flags.sizes.context + 1, 1);
  const int64_t tokens = flags.batch_size * flags.sizes.context;
  auto progress = tenon::ProgressBar::of_steps(flags.steps, tokens, "tokens");
  progress.skip(run.steps_done() * tokens);
  while (!run.finished()) {
    const int64_t step = run.steps_done() + 1;
    const auto [bytes, weight] = draw_windows(all_windows, flags.batch_size);
    const Tensor windows = bytes.to(tenon::Device(flags.device), tenon::kInt64);
    const tenon::AutocastGuard autocast(precision_of(flags));
    const Prediction prediction = predict(model, windows);
    const Tensor text_loss = loss_of(prediction, windows) * weight;
    Tensor loss = text_loss;
    for (const nn::MoEResult& layer : prediction.routed)
      loss = loss + kBalanceWeight * weight * layer.aux_loss;

    optimizer.zero_grad();
    parallel.backward(scaler.scale(loss));
    scaler.unscale_(optimizer);
    nn::clip_grad_norm_(parameters, 1);
    scaler.step(optimizer);
    scaler.update();
    schedule.step();

    const double value = mean_over_ranks(text_loss);
    dashboard.record_loss(step, value);
    if ((step - 1) % (flags.steps / kSharesPerRun + 1) == 0) record_shares(prediction, step, dashboard);
    progress.advance(tokens, value);
    if (step % kStepsPerReport == 0 || step == flags.steps) progress.report();
    run.end_step();
  }
}

// The mean cross entropy of every byte but the first. It prints how the experts shared those bytes.
double validate(const Gpt& model, const Tensor& text, const Flags& flags) {
  const int64_t context = flags.sizes.context;
  std::vector<Tensor> batches = text.unfold(0, context + 1, context).split(flags.batch_size);
  const int64_t rest = (text.numel() - 1) % context;
  if (rest > 0) batches.push_back(text.slice(0, -rest - 1).unsqueeze(0));

  double total = 0;
  const Tensor counts = tenon::zeros({flags.sizes.layers, flags.sizes.experts}, tenon::kFloat64);
  for (const Tensor& batch : batches) {
    const Tensor windows = batch.to(tenon::Device(flags.device), tenon::kInt64);
    const Prediction prediction = predict(model, windows);
    total += loss_of(prediction, windows).item<double>() * static_cast<double>(batch.numel() - batch.size(0));
    for (int64_t i = 0; i < std::ssize(prediction.routed); ++i)
      counts[i].add_(prediction.routed[i].counts.cpu());
  }
  TENON_CHECK(std::isfinite(total), "the trained model's outputs are not finite; try a lower --lr");

  if (flags.sizes.experts > 0) fmt::print("\neach expert's share of the validation tokens\n");
  for (int64_t layer = 0; layer < counts.size(0) && flags.sizes.experts > 0; ++layer) {
    fmt::print("layer {}", layer + 1);
    for (const Tensor& share : (counts[layer] / counts[layer].sum()).unbind(0)) {
      fmt::print(" {:5.1f}%", 100 * share.item<double>());
    }
    fmt::print("\n");
  }
  return total / static_cast<double>(text.numel() - 1);
}

std::string generate(const Gpt& model, const Tensor& prompt, const Flags& flags) {
  Tensor window = prompt.to(tenon::Device(flags.device), tenon::kInt64);
  std::string bytes;
  while (std::ssize(bytes) < flags.sample_bytes) {
    const Tensor next = model(window.unsqueeze(0)).logits[0][-1].softmax(0).multinomial(1);
    bytes += static_cast<char>(next.item<int64_t>());
    window = tenon::cat({window, next}).slice(0, -flags.sizes.context);
  }
  return bytes;
}

void run(Flags flags) {
  const tenon::Device device = set_up(flags);

  std::string bytes = read_text(flags.data);
  const std::string source = flags.data.empty() ? "Tenon's source" : flags.data;
  const int64_t held_out = std::ssize(bytes) / 10;
  TENON_CHECK(
      held_out > flags.sizes.context,
      "{} is too short: it has {} bytes, and needs {} for its last tenth to hold one window of --context {}",
      source, bytes.size(), 10 * (flags.sizes.context + 1), flags.sizes.context);
  const Tensor text = tenon::from_blob(bytes.data(), {std::ssize(bytes)}, tenon::kUInt8);
  const Tensor validation = text.slice(0, -held_out);

  const int expert_ranks = flags.expert_ranks > 0 ? flags.expert_ranks : world().size();
  TENON_CHECK(world().size() % expert_ranks == 0, "--expert-parallel {} does not divide the {} ranks",
              expert_ranks, world().size());
  Gpt model(flags.sizes,
            {.expert_group = world().split(world().rank() / expert_ranks), .balance_group = world()});
  model.to(device);
  int64_t weights = 0;
  for (const auto& [name, parameter] : model.named_parameters()) {
    weights += parameter.numel() * (name.find(".experts.") == std::string::npos ? 1 : expert_ranks);
  }
  const std::string kind = flags.sizes.experts > 0
                               ? fmt::format("{} of {} experts", flags.sizes.top_k, flags.sizes.experts)
                               : "dense";
  fmt::print("training {} weights ({}) on {} bytes of {} (device {}, threads {})\n", weights, kind,
             text.numel() - held_out, source, device.str(), tenon::get_num_threads());
  Dashboard dashboard(flags, kind + " on " + source);
  TrainingProfile profile(flags.profile);
  train(model, text.slice(0, 0, -held_out), flags, dashboard);
  profile.report();

  const tenon::NoGradGuard no_grad;
  model.eval();
  const double loss = validate(model, validation, flags);
  const tenon::StateDict state = tenon::distributed::full_state_dict(model);
  if (!flags.save.empty()) tenon::save(state, flags.save);
  dashboard.finish("loss/validation", loss);
  if (flags.sample_bytes > 0) {
    fmt::print("\nsample\n{}\n",
               printable(generate(model, validation.slice(0, 0, flags.sizes.context), flags)));
  }
  fmt::print("\nvalidation loss {:.4f}\n", loss);
}

}  // namespace

int main(int argc, char** argv) {
  return run_program([&] { run(parse_flags(argc, argv)); });
}
