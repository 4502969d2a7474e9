// The ways in which a model stretches its rotary embedding over more positions than it was first trained on.
// Each slows some of the frequencies by `factor`.

#include "rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace tenon::lm {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// `share(i, frequency)` says how much of pair i is slowed, and is clamped to 0..1.
void slow_down(Config& config, double factor, const std::function<double(double, double)>& share) {
  double pair = 0;
  for (double& frequency : config.rope_frequencies)
    frequency = std::lerp(frequency, frequency / factor, std::clamp(share(pair++, frequency), 0.0, 1.0));
}

void apply_llama3(Settings& rope, double original_length, Config& config) {
  const double low = rope.positive("low_freq_factor");
  const double high = rope.positive("high_freq_factor");
  TENON_CHECK(high >= low, "'high_freq_factor' must not be below 'low_freq_factor', got {} and {}", high,
              low);
  slow_down(config, rope.positive("factor"), [=](double /*pair*/, double frequency) {
    return (high - original_length * frequency / kTurn) / (high - low);
  });
}

void apply_yarn(Settings& rope, double original_length, double theta, Config& config) {
  const double factor =
      rope.positive("factor", static_cast<double>(config.max_position_embeddings) / original_length);
  const auto width = static_cast<double>(config.head_dim);
  const auto pair_that_turns = [&](double turns) {
    return width * std::log(original_length / (kTurn * turns)) / (2 * std::log(theta));
  };
  double first = pair_that_turns(rope.positive("beta_fast", 32));
  double last = pair_that_turns(rope.positive("beta_slow", 1));
  const bool truncates = rope.flag("truncate", true);
  first = std::max(truncates ? std::floor(first) : first, 0.0);
  last = std::min(truncates ? std::ceil(last) : last, width - 1);
  if (first == last) last += 0.001;
  slow_down(config, factor,
            [=](double pair, double /*frequency*/) { return (pair - first) / (last - first); });

  const auto gain = [&](double scale) { return factor <= 1 ? 1 : 1 + 0.1 * scale * std::log(factor); };
  const double scale = rope.number("mscale", 0);
  const double scale_of_all = rope.number("mscale_all_dim", 0);
  config.rope_factor = rope.positive(
      "attention_factor", scale != 0 && scale_of_all != 0 ? gain(scale) / gain(scale_of_all) : gain(1));
}

}  // namespace

void read_rope(Settings& file, double default_theta, Config& config) {
  file.require("partial_rotary_factor", 1);
  file.ignore({"rope_parameters"});
  const char* key = file["rope_scaling"].empty() ? "rope_parameters" : "rope_scaling";
  const double outer_theta =
      file.positive("rope_theta", Settings(file["rope_parameters"]).positive("rope_theta", default_theta));
  const bool has_outer_length = file.has("original_max_position_embeddings");
  const int64_t outer_length = file.size("original_max_position_embeddings", config.max_position_embeddings);
  within(key, [&] {
    Settings rope(file[key]);
    rope.require("partial_rotary_factor", 1);
    const double theta = rope.positive("rope_theta", outer_theta);
    for (int64_t i = 0; i < config.head_dim; i += 2)
      config.rope_frequencies.push_back(
          std::pow(theta, static_cast<double>(-i) / static_cast<double>(config.head_dim)));

    const int64_t inner_length = rope.size("original_max_position_embeddings", outer_length);
    const auto original_length = static_cast<double>(has_outer_length ? outer_length : inner_length);
    const std::string kind = rope.text("rope_type", rope.text("type", "default"));
    if (kind == "linear") {
      slow_down(config, rope.positive("factor"), [](double /*pair*/, double /*frequency*/) { return 1.0; });
    } else if (kind == "llama3") {
      apply_llama3(rope, original_length, config);
    } else if (kind == "yarn") {
      apply_yarn(rope, original_length, theta, config);
    } else {
      TENON_CHECK(kind == "default",
                  "the rope_type '{}' is not implemented; the kinds are default, linear, llama3 and yarn",
                  kind);
      rope.require("factor", 1);
    }
    rope.refuse_unread();
  });
}

}  // namespace tenon::lm
