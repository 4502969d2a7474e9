#include "replay.h"

#include <doctest/doctest.h>

#include <cstdlib>
#include <stdexcept>

namespace tenon::cases {
namespace {

// The committed cases of one overload, through a table in which `call` stands for it with `arity` arguments.
Replay replay_with(const std::string& key, size_t arity, Outputs (*call)(const Argument*)) {
  Replay replay(Table{{key, Entry{"planted", arity, call}}});
  for_each_line(TENON_COMMITTED_CASES, [&](const std::string& line) {
    if (line.starts_with(R"({"call":[")" + key + '"')) replay.run(line);
  });
  return replay;
}

// Whether the replay reports `kind` when `unary` stands for the one-argument overload `key`.
template <class Unary>
bool finds(const std::string& key, const std::string& kind, Unary /*unary*/) {
  const auto call = [](const Argument* arguments) { return outputs_of(Unary()(read<Tensor>(arguments[0]))); };
  return replay_with(key, 1, call).mismatch_counts().contains({key, kind});
}

// The value of `x`, with `factor` times its derivative.
Tensor with_slope(const Tensor& x, double factor) {
  if (!x.requires_grad()) return x;
  return x.detach() + (x - x.detach()).nan_to_num(0, 0, 0) * factor;
}

}  // namespace

TEST_SUITE_BEGIN("pytorch_cases");

TEST_CASE("every operator gives PyTorch's answers") {
  const char* other_set = std::getenv("TENON_PYTORCH_CASES");
  Replay replay(make_table());
  for_each_line(other_set != nullptr ? other_set : TENON_COMMITTED_CASES, [&](const std::string& line) {
    INFO(line);  // printed if the case crashes
    replay.run(line);
  });
  MESSAGE(replay.summary());
  const std::string mismatches = replay.mismatch_report();
  CHECK_MESSAGE(mismatches.empty(), mismatches);
  // Another set may be meant for a few operators only.
  const std::string unproven = other_set != nullptr ? "" : replay.unproven_entries();
  CHECK_MESSAGE(unproven.empty(), "no case succeeds through", unproven);
}

TEST_CASE("the replay finds planted faults") {
  using X = const Tensor&;
  CHECK_FALSE(finds("exp", "values", [](X x) { return x.exp(); }));
  CHECK(finds("exp", "values", [](X x) { return x.exp() * (1 + 1e-5); }));
  CHECK(finds("expm1", "values", [](X x) { return x.exp() - 1; }));
  CHECK(finds("exp", "non-finite", [](X x) { return x.exp().nan_to_num(); }));
  CHECK(finds("neg", "sign of zero", [](X x) { return 0 - x; }));
  CHECK(finds("exp", "dtype", [](X x) { return x.exp().to(kFloat64); }));
  CHECK(finds("exp", "shape", [](X x) { return x.exp().squeeze(); }));
  CHECK(finds("exp", "input values", [](X x) { return x.detach().zero_().exp(); }));
  CHECK(finds("exp", "requires grad", [](X x) { return x.exp().detach(); }));
  CHECK(finds("exp", "gradient values", [](X x) { return with_slope(x, 1.001).exp(); }));
  CHECK(finds("exp", "gradient missing",
              [](X x) { return x.detach().requires_grad_(x.requires_grad()).exp(); }));
  CHECK(finds("exp", "second missing", [](X x) { return x.detach().exp() * (1 + (x - x.detach())); }));
  CHECK(finds("exp", "second values", [](X x) { return x.detach().exp() / (1 - (x - x.detach())); }));
  CHECK(finds("squeeze", "view", [](X x) { return x.squeeze().clone(); }));
  CHECK(finds("zeros_like", "strides", [](X x) { return zeros(x.sizes(), x.options()); }));
  CHECK(finds("rand_like", "range", [](X x) { return rand_like(x) + 0.5; }));
  CHECK(finds("exp", "refused", [](X x) { return x.exp().select(0, 1); }));
  CHECK(finds("neg", "accepted", [](X x) { return x.dtype() == kBool ? x : -x; }));
  CHECK(finds("neg", "foreign exception",
              [](X x) { return x.dtype() == kBool ? throw std::logic_error("") : -x; }));
}

TEST_CASE("the replay finds a case without an entry, and an entry without a case") {
  const Replay replay = replay_with("exp", 2, [](const Argument*) { return Outputs(); });
  CHECK(replay.mismatch_counts().contains({"exp", "no entry"}));
  CHECK_FALSE(replay.unproven_entries().empty());
}

TEST_SUITE_END();

}  // namespace tenon::cases
