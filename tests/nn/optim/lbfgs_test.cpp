#include <cmath>

#include "checks.h"

namespace tenon::test {
namespace {

// Rosenbrock's valley over two parameters, as in fixtures/make_optim_fixture.py.
struct Valley {
  std::vector<Tensor> params = {tensor({-1.2, 1.0}, kFloat64).requires_grad_(),
                                tensor({{0.5}, {-0.3}, {2.0}}, kFloat64).requires_grad_()};
  int64_t calls = 0;

  Tensor position() const { return cat({params[0], params[1].flatten()}); }
  Tensor operator()() {
    ++calls;
    for (const Tensor& param : params) param.mutable_grad().reset();
    const Tensor front = position().slice(0, 0, -1);
    Tensor loss = (100 * (position().slice(0, 1) - front.square()).square() + (1 - front).square()).sum();
    loss.backward();
    return loss;
  }
};

Tensor trajectory(const optim::LBFGSOptions& options, int interrupted_at) {
  Valley valley;
  optim::LBFGS optimizer(valley.params, options);
  std::vector<Tensor> rows;
  for (int step = 0; step < 4; ++step) {
    if (step == interrupted_at) {
      const StateDict saved = through_file(optimizer.state_dict());
      optimizer = optim::LBFGS(valley.params);
      optimizer.load_state_dict(saved);
    }
    optimizer.step(std::ref(valley));
    rows.push_back(cat({valley.position().detach(), tensor({valley.calls}, kFloat64)}));
  }
  return stack(rows);
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("LBFGS takes PyTorch's path with as many calls, and resumes on the same bits") {
  const StateDict fixture = load(fixture_path("optim.safetensors"));
  const std::string wolfe = "strong_wolfe";
  const std::map<std::string, optim::LBFGSOptions> runs = {
      {"plain", {.lr = 0.5, .max_iter = 5}},
      {"short_history", {.max_iter = 6, .history_size = 2, .line_search_fn = wolfe}},
      {"converging", {.line_search_fn = wolfe}},
      {"timid", {.lr = 0.001, .max_iter = 4, .max_eval = 30, .line_search_fn = wolfe}},
      {"bold", {.lr = 200, .max_iter = 4, .max_eval = 40, .line_search_fn = wolfe}},
      {"few_calls", {.lr = 30, .max_eval = 3, .line_search_fn = wolfe}}};
  for (const auto& run : runs) {
    INFO(run.first);
    // With so few calls, PyTorch's second line search finds nothing, and it never moves again.
    const int64_t alike = run.first == "few_calls" ? 1 : 4;
    const Tensor path = trajectory(run.second, -1);
    CHECK_CLOSE(path.slice(0, 0, alike), fixture["lbfgs/" + run.first].slice(0, 0, alike), 1e-9);
    for (int64_t step = alike; step < 4; ++step) CHECK(!path[step][0].equal(path[step - 1][0]));
    CHECK_SAME(trajectory(run.second, 2), path);
  }
}

TEST_CASE("LBFGS backs away from a loss of NaN, and leaves frozen parameters alone") {
  const Tensor x = tensor({3.0}, kFloat64).requires_grad_();
  const Tensor frozen = ones({2}, kFloat64);
  optim::LBFGS optimizer({x, frozen}, {.lr = 20, .max_eval = 200, .line_search_fn = "strong_wolfe"});
  const Tensor first = optimizer.step([&] {
    optimizer.zero_grad();
    Tensor loss = (x - x.log() * frozen).mean();
    loss.backward();
    return loss;
  });
  CHECK_CLOSE(first, tensor(3 - std::log(3.0), kFloat64), 1e-12);
  CHECK_CLOSE(x, ones({1}), 1e-4);
  CHECK_VALUES(frozen, {1, 1});
}

TEST_CASE("LBFGS names what is wrong, and an error changes nothing") {
  Valley valley;
  optim::LBFGS optimizer(valley.params, {.line_search_fn = "strong_wolfe"});
  CHECK_ERROR(optimizer.step(), "LBFGS:", "closure");
  CHECK_ERROR(optimizer.step([&] { return valley.position().sum(); }), "LBFGS:", "backward");
  CHECK_ERROR(optimizer.step([&] { return valley.position(); }), "LBFGS:", "one element");
  CHECK_ERROR(optim::LBFGS(valley.params, {.line_search_fn = "wolfe"}), "LBFGS:", "'wolfe'");
  CHECK_ERROR(optim::LBFGS(valley.params, {.history_size = 0}), "LBFGS:", "history_size");
  CHECK_ERROR(optim::LBFGS({valley.params[0], ones({1})}), "LBFGS:", "float32");

  const Tensor start = valley.position().detach();
  CHECK_ERROR(optimizer.step([&] { return valley.calls == 0 ? valley() : Tensor(); }), "one element");
  CHECK_SAME(valley.position().detach(), start);

  optimizer.step(std::ref(valley));
  StateDict damaged = optimizer.state_dict();
  const size_t entries = damaged.size();
  damaged.erase("history.1.change");
  CHECK_ERROR(optimizer.load_state_dict(damaged), "LBFGS::load_state_dict:", "history.1.change");
  CHECK(optimizer.state_dict().size() == entries);
}

TEST_CASE("LBFGS makes progress however few calls a step may make") {
  for (const int64_t max_iter : {1, 2}) {
    for (const int64_t max_eval : {0, 1}) {
      const Tensor x = tensor({3.0, -2.0}, kFloat64).requires_grad_();
      const Tensor steepness = tensor({400.0, 9.0}, kFloat64);
      optim::LBFGS optimizer(
          {x}, {.lr = 50, .max_iter = max_iter, .max_eval = max_eval, .line_search_fn = "strong_wolfe"});
      for (int step = 0; step < 40; ++step) {
        optimizer.step([&] {
          optimizer.zero_grad();
          const Tensor loss = (steepness * (x - 1).square()).sum();
          loss.backward();
          return loss;
        });
      }
      CHECK_CLOSE(x, ones({2}), 1e-4);
    }
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
