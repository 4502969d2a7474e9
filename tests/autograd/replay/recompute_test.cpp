#include <thread>

#include "checks.h"
#include "sealed_device.h"

namespace tenon::test {
namespace {

using autograd::recompute;
using Tensors = std::vector<Tensor>;

Tensor wave(const Tensor& x) { return (x * 2).sin().tanh(); }

// Runs `program(call)` twice from one seed: with a `call` that just calls, and with one that recomputes.
// What it returns, and where the generator ends, must agree to the bit.
template <class Program>
void check_transparent(const Program& program) {
  manual_seed(3);
  Tensors expected = program([](auto&& function, const auto&... args) { return function(args...); });
  expected.push_back(get_rng_state());
  manual_seed(3);
  Tensors actual = program([](auto&& function, const auto&... args) { return recompute(function, args...); });
  actual.push_back(get_rng_state());
  for (size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(i);
    CHECK_SAME(actual[i], expected[i]);
  }
}

struct Cube : autograd::Function<Cube> {
  static Tensor forward(autograd::AutogradContext* context, const Tensor& x) {
    context->save_for_backward({x});
    return x * x * x;
  }
  static Tensors backward(autograd::AutogradContext* context, const Tensors& grads) {
    return {grads[0] * 3 * context->get_saved_variables()[0].square()};
  }
};

}  // namespace

TEST_SUITE_BEGIN("autograd");

TEST_CASE("recomputation lowers the peak of memory, and gives the same gradient") {
  const Tensor x = variable({1 << 14});
  const auto segment = [](Tensor y) {
    for (int i = 0; i < 8; ++i) y = y.sin();
    return y;
  };
  const auto peak_in_tensors = [&](bool recomputed, Tensor& gradient) {
    reset_peak_memory_stats();
    const int64_t before = memory_stats().live_bytes;
    Tensor y = x;
    for (int i = 0; i < 8; ++i) y = recomputed ? recompute(segment, y) : segment(y);
    gradient = autograd::grad({y.sum()}, {x})[0];
    return (memory_stats().peak_bytes - before) / x.nbytes();
  };
  Tensor plain;
  Tensor recomputed;
  CHECK(peak_in_tensors(false, plain) >= 64);
  // The 8 results of the segments, the 8 activations of one, and two gradients.
  CHECK(peak_in_tensors(true, recomputed) <= 18);
  CHECK_SAME(recomputed, plain);
}

TEST_CASE("side outputs and captured parameters keep their gradient, even if no argument needs one") {
  check_transparent([](const auto& call) {
    const Tensor w = variable({5});
    Tensor penalty;
    const Tensor y = call(
        [&](const Tensor& x, double scale) {
          const Tensor hidden = (x * w).tanh();
          penalty = hidden.square().sum();
          return wave(hidden * scale);
        },
        randn({5}, kFloat64), 0.5);
    (y.sum() + penalty).backward();
    return Tensors{y, w.grad()};
  });
}

TEST_CASE("a replay draws the same random numbers from every generator, and moves none") {
  check_transparent([](const auto& call) {
    const Tensor x = variable({40});
    const Generator guarded(5);
    const Generator passed(6);
    const auto noisy = [&](const Tensor& t) { return wave(dropout(t, 0.5, true) * rand({40}, passed)); };
    Tensor y = call(noisy, x);
    {
      const GeneratorGuard guard(guarded);
      y = y + call(noisy, x);
    }
    y = y + call([](const Tensor& t) { return manual_seed(9), wave(t * rand({40})); }, x);
    const Tensor between = rand({3});
    // Another thread has another default generator and other watchers.
    std::thread([&] { y.sum().backward(); }).join();
    return Tensors{y, x.grad(), between, guarded.get_state(), passed.get_state()};
  });
}

TEST_CASE("batch norm's statistics move once, also if a module runs twice before backward") {
  for (const Device device : {Device(kCPU), sealed_device()}) {
    check_transparent([=](const auto& call) {
      nn::Sequential block{nn::Linear(3, 4), nn::BatchNorm1d(4), nn::Dropout(0.3),
                           nn::BatchNorm1d(4, {.momentum = std::nullopt}), nn::Linear(4, 3)};
      block.to(device);
      call(block, call(block, randn({6, 3}, device))).square().sum().backward();
      Tensors results = block.buffers();
      for (const Tensor& parameter : block.parameters()) results.push_back(parameter.grad());
      return results;
    });
  }
}

TEST_CASE("a replay meets a buffer as the forward pass did, and leaves its value and version alone") {
  check_transparent([](const auto& call) {
    const Tensor x = variable({4});
    const Tensor buffer = ones({4}, kFloat64);
    const auto drifting = [&](const Tensor& t) {
      const Tensor before = wave(t + buffer);
      buffer.data().slice(0, 1).add_(before.detach().slice(0, 1));
      return wave(before + buffer);
    };
    const Tensor saves_buffer_later = call(drifting, call(drifting, x)) * buffer;
    saves_buffer_later.sum().backward({}, true);
    saves_buffer_later.sum().backward();
    return Tensors{x.grad(), buffer};
  });
}

TEST_CASE("recomputation nests, and each level saves memory") {
  check_transparent([](const auto& call) {
    const Tensor x = variable({30});
    const Tensor count = zeros({});
    const auto inner = [&](const Tensor& t) { return count.add_(1), wave(dropout(t, 0.2, true)); };
    const auto outer = [&](const Tensor& t) { return wave(call(inner, call(inner, wave(t)))) * rand({30}); };
    call(outer, call(outer, x)).sum().backward();
    return Tensors{x.grad(), count};
  });
  const Tensor x = variable({1000});
  const int64_t before = memory_stats().live_bytes;
  const Tensor y =
      recompute([](const Tensor& t) { return recompute(wave, recompute(wave, t.exp())).sum(); }, x);
  CHECK(memory_stats().live_bytes - before < x.nbytes());
}

TEST_CASE("a retained graph replays once a pass, and holds no activations in between") {
  const Tensor x = variable({1000});
  int runs = 0;
  int replays = 0;
  const int64_t before = memory_stats().live_bytes;
  const Tensor loss = recompute(
      [&](const Tensor& t) {
        ++(autograd::is_recomputing() ? replays : runs);
        return wave(wave(t)).sum();
      },
      x);
  for (const bool retain : {true, true, false}) {
    CHECK_SAME(autograd::grad({loss}, {x}, {}, retain)[0], autograd::grad({wave(wave(x)).sum()}, {x})[0]);
    CHECK(memory_stats().live_bytes - before < x.nbytes());
  }
  CHECK(runs == 1);
  CHECK(replays == 3);
  CHECK_ERROR(loss.backward(), "retain_graph");
}

TEST_CASE("recomputation differentiates twice, through Functions, writes and a gradient taken inside") {
  const int64_t before = memory_stats().live_bytes;
  {
    const auto segment = [](const Tensor& a, const Tensor& b) {
      const Tensor hidden = Cube::apply(wave(a)).clone();
      hidden[0].mul_(b[1]).tanh_();
      const Tensor slope = autograd::grad({hidden.exp().sum()}, {a}, {}, true, true)[0];
      return std::pair(hidden * b, slope.sin());
    };
    const auto f = [&](const Tensors& v) {
      const auto [first, second] = recompute(segment, v[0], v[1]);
      return first * second;
    };
    manual_seed(0);
    CHECK(gradcheck(f, {variable({2}), variable({2})}));
    CHECK(gradgradcheck(f, {variable({2}), variable({2})}));
  }
  CHECK(memory_stats().live_bytes == before);
}

TEST_CASE("a cached constant, a hook and a mutable function each count once") {
  check_transparent([](const auto& call) {
    const Tensor x = variable({4});
    Tensor cached;
    auto segment = [&cached, calls = 0](const Tensor& t) mutable {
      if (!cached.defined()) cached = arange(4, kFloat64).exp();
      t.register_hook([](const Tensor& grad) { return grad * 2; });
      return wave(t * cached * ++calls);
    };
    call(segment, x * 1).sum().backward();
    return Tensors{x.grad()};
  });
}

TEST_CASE("a replay that differs from the forward pass is an error") {
  const Tensor x = variable({300});
  const auto differs = [&](const std::function<Tensor(const Tensor&, bool)>& segment) {
    recompute([=](const Tensor& t) { return wave(segment(t, autograd::is_recomputing())); }, x)
        .sum()
        .backward();
  };
  CHECK_ERROR(differs([](const Tensor& t, bool again) { return again ? t.cos() : t.sin(); }),
              "recompute's replay: it differs", "was sin (float64 [300] on cpu), and is now cos");
  CHECK_ERROR(differs([](const Tensor& t, bool again) { return t.slice(0, again ? 1 : 0); }), "[300]",
              "[299]");
  CHECK_ERROR(differs([](const Tensor& t, bool again) { return t + (again ? 1e-9 : 0); }),
              "sin, saved other values");
  CHECK_ERROR(differs([](const Tensor& t, bool again) { return dropout(t, 0.5, !again); }), "was dropout");
  CHECK_ERROR(differs([](const Tensor& t, bool again) { return dropout(t, 0.5, again); }),
              "draws 300 random");
  CHECK(!autograd::is_recomputing());
  CHECK(!x.grad().defined());
}

TEST_CASE("what a replay reads must not have changed, and what it could not undo is refused") {
  const Tensor x = variable({300}) * 1;
  const Tensor shift = zeros({300}, kFloat64);
  const auto shifted = [&](const Tensor& t) { return wave(t + shift).sum(); };
  Tensor loss = recompute(shifted, x);
  shift[7] = 1;
  CHECK_ERROR(loss.backward(), "recompute's replay: add:", "changed in place after the forward pass");
  loss = recompute(shifted, x);
  x.detach()[7] = 1;
  CHECK_ERROR(loss.backward(), "recompute's replay:", "changed in place");

  const Tensor before = x.detach().clone();
  CHECK_ERROR(recompute([](const Tensor& t) { return t.mul_(2); }, x), "mul_: inside recompute",
              "from outside");
  CHECK_SAME(x, before);
  loss = recompute([](const Tensor& t) { return t.exp().add_(1).sum(); }, x);
  CHECK_ERROR(loss.backward(), "exp:", "changed in place");
}

TEST_CASE("recompute without gradients, on kMeta, and in a long chain") {
  const Tensor shapes = zeros({3}, device(kMeta).requires_grad(true));
  recompute(wave, shapes).sum().backward();
  CHECK(shapes.grad().is_meta());
  const Tensor x = variable_of(0.0);
  Tensor y = x;
  for (int i = 0; i < 50'000; ++i) y = recompute([](const Tensor& t) { return t.tanh(); }, y);
  y.backward({}, true);
  y.reset();
  CHECK_VALUES(x.grad(), 1);
  const NoGradGuard no_grad;
  CHECK(!recompute(wave, x).requires_grad());
}

TEST_CASE("hooks pack what operators, Functions and recompute save, and the innermost pair applies") {
  const Tensor x = variable({1000});
  const auto program = [&] { return recompute(wave, Cube::apply(x.sin())).sum(); };
  std::vector<std::vector<double>> outside;
  const int64_t before = memory_stats().live_bytes;
  Tensor loss;
  {
    const autograd::SavedTensorsHooksGuard unused([](const Tensor& t) { return Value(t); },
                                                  [](const Value& /*packed*/) { return Tensor(); });
    const autograd::SavedTensorsHooksGuard offload(
        [&](const Tensor& t) {
          outside.push_back(values_of(t));
          return Value(outside.size() - 1);
        },
        [&](const Value& index) { return tensor(outside[index.toInt()], kFloat64); });
    loss = program();
  }
  CHECK(outside.size() == 3);
  CHECK(memory_stats().live_bytes - before < x.nbytes());
  const auto curvature = [&](const Tensor& y) {
    return autograd::grad({autograd::grad({y}, {x}, {}, true, true)[0].sum()}, {x})[0];
  };
  CHECK_SAME(curvature(loss), curvature(program()));
}

TEST_CASE("hooks hide neither a later write nor a wrong result") {
  const Tensor x = variable({3});
  const auto keep = [](const Tensor& t) { return Value(t); };
  {
    const autograd::SavedTensorsHooksGuard identity(keep, &Value::toTensor);
    CHECK_ERROR(x.exp().add_(1).sum().backward(), "exp:", "changed in place");
  }
  const autograd::SavedTensorsHooksGuard lossy(keep,
                                               [](const Value& v) { return v.toTensor().to(kFloat16); });
  CHECK_ERROR(x.exp().sum().backward(), "exp: it saved float64 [3]", "the unpack hook gave float16");
}

TEST_SUITE_END();

}  // namespace tenon::test
