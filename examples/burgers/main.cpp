// A physics-informed network that solves Burgers' equation, u_t + u u_x = nu u_xx, for x from -1 to 1 and t
// from 0 to 1, with u(x, 0) = -sin(pi x) and u = 0 at both ends. The wave steepens into a shock at x = 0.
// The network sees no data: its loss is how far it is from satisfying the equation.
//
// usage: burgers [PLOT.svg [STEPS]]

#include <fmt/format.h>
#include <tenon/tenon.h>

#include <fstream>
#include <numbers>

#include "plot.h"

namespace func = tenon::func;
namespace nn = tenon::nn;
using tenon::Tensor;

constexpr double kPi = std::numbers::pi;
constexpr double kViscosity = 0.01 / kPi;
constexpr int64_t kWidth = 32, kPoints = 4000;

struct Solution : nn::Module {
  nn::Sequential net{nn::Linear(2, kWidth),      nn::Tanh(), nn::Linear(kWidth, kWidth), nn::Tanh(),
                     nn::Linear(kWidth, kWidth), nn::Tanh(), nn::Linear(kWidth, kWidth), nn::Tanh(),
                     nn::Linear(kWidth, 1)};
  TENON_FIELDS(net)

  // This form meets the initial and boundary conditions whatever the weights are.
  Tensor operator()(const Tensor& x, const Tensor& t) const {
    return -(kPi * x).sin() + t * (1 - x * x) * net(tenon::stack({4 * x, 2 * t - 1}, -1)).squeeze(-1);
  }
};

// The equation's error at each of the points. grad differentiates at one point, and vmap does them all at
// once.
Tensor residuals(const Solution& u, const Tensor& xs, const Tensor& ts) {
  const auto at_point = [&](const Tensor& x, const Tensor& t) {
    const auto u_x = func::grad(u);
    const auto [slope, u_xx] = func::jvp([&](const auto& in) { return u_x(in[0], t); }, {x}, {ones_like(x)});
    const auto [value, u_t] = func::jvp([&](const auto& in) { return u(x, in[0]); }, {t}, {ones_like(t)});
    return u_t + value * slope - kViscosity * u_xx;
  };
  return func::vmap(at_point)(xs, ts);
}

// The Cole-Hopf transform gives the exact solution as a weighted mean over starting points.
Tensor exact_solution(const Tensor& x, double t) {
  const Tensor shifts = tenon::linspace(-1.5, 1.5, 6001, tenon::kFloat64);
  const Tensor angles = kPi * (x.unsqueeze(1) - shifts);
  const Tensor weights =
      (-angles.cos() / (2 * kPi * kViscosity) - shifts.square() / (4 * kViscosity * t)).softmax(1);
  return -(angles.sin() * weights).sum(1);
}

void train(Solution& u, int64_t steps) {
  // Cubing gathers the points near the shock.
  const Tensor spread = 2 * tenon::rand({kPoints}, tenon::kFloat64) - 1;
  const Tensor xs = tenon::cat({spread.slice(0, 0, kPoints / 2), spread.slice(0, kPoints / 2).pow(3)});
  const Tensor ts = tenon::rand({kPoints}, tenon::kFloat64);
  const auto loss_and_gradients = [&] {
    u.zero_grad();
    Tensor loss = residuals(u, xs, ts).square().mean();
    loss.backward();
    return loss;
  };
  tenon::optim::Adam adam(u.parameters(), {.lr = 0.003});
  for (int64_t step = 0; step < steps / 4; ++step) {
    loss_and_gradients();
    adam.step();
  }
  tenon::optim::LBFGS lbfgs(
      u.parameters(), {.max_iter = steps / 8 + 1, .history_size = 50, .line_search_fn = "strong_wolfe"});
  for (int round = 0; round < 6; ++round)
    fmt::print("loss {:.2e}\n", lbfgs.step(loss_and_gradients).item<double>());
}

int main(int argc, char** argv) try {
  const std::string path = argc > 1 ? argv[1] : "burgers.svg";
  const int64_t steps = argc > 2 ? std::strtoll(argv[2], nullptr, 10) : 3000;
  TENON_CHECK(argc <= 3 && path.ends_with(".svg") && steps > 0, "usage: burgers [PLOT.svg [STEPS]]");
  TENON_CHECK(std::ofstream(path, std::ios::app).good(), "cannot write to {}", path);
  tenon::manual_seed(0);
  Solution u;
  u.to(tenon::kFloat64);
  train(u, steps);

  const tenon::NoGradGuard no_grad;
  const Tensor x = tenon::linspace(-1, 1, 400, tenon::kFloat64);
  Curves curves;
  for (const double t : {0.25, 0.5, 1.0}) {
    const Tensor learned = u(x, full_like(x, t));
    const Tensor exact = exact_solution(x, t);
    fmt::print("relative error at t = {}: {:.4f}\n", t,
               ((learned - exact).norm() / exact.norm()).item<double>());
    for (int64_t i = 0; i < x.numel(); ++i) {
      curves[fmt::format("u at t = {}/network", t)].push_back(
          {x[i].item<double>(), learned[i].item<double>()});
      curves[fmt::format("u at t = {}/exact", t)].push_back({x[i].item<double>(), exact[i].item<double>()});
    }
  }
  std::ofstream plot(path);
  TENON_CHECK((plot << plot_as_svg("Burgers' equation", curves, "x") << std::flush).good(),
              "cannot write to {}", path);
  fmt::print("The solution is drawn in {}.\n", path);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
