// Tenon's side of the benchmark of the function transforms. compare_transforms.py runs it, as
// `tenon_bench_transforms CASE SCALE SECONDS FILE`, and the peers read the weights and the batch from FILE.
// With 0 seconds it prints a profile of ten runs instead.

#include <fmt/format.h>

#include <cmath>

#include "../models.h"
#include "../workloads.h"

namespace {

namespace func = tenon::func;
using tenon::StateDict;
using Tensors = std::vector<Tensor>;

struct Case {
  StateDict shared;
  std::function<Tensors()> run;
  /// For a case that is compared with a forward pass instead of the peers.
  std::function<Tensor()> forward = {};
};

Tensors tensors_of(const StateDict& state) {
  Tensors tensors;
  for (const auto& entry : state) tensors.push_back(entry.second);
  return tensors;
}

template <class Model>
std::shared_ptr<Model> in_eval_mode(Model model) {
  model.eval();
  return std::make_shared<Model>(std::move(model));
}

StateDict with_batch(const nn::Module& model, const Tensor& inputs, const Tensor& targets) {
  StateDict state = model.state_dict();
  state["inputs"] = inputs;
  state["targets"] = targets;
  return state;
}

template <class Model>
Case per_sample(const std::shared_ptr<Model>& model, const Tensor& inputs, const Tensor& targets) {
  const auto loss_of_one = [model](const Tensor& input, const Tensor& target) {
    return tenon::cross_entropy((*model)(input.unsqueeze(0)).flatten(0, -2), target.flatten());
  };
  return {with_batch(*model, inputs, targets),
          [=] { return tensors_of(func::per_sample_grads(*model, loss_of_one, inputs, targets)); }};
}

StateDict parameters_of(const nn::Module& model) {
  StateDict parameters;
  for (const auto& [name, parameter] : model.named_parameters()) parameters[name] = parameter.detach();
  return parameters;
}

template <class Model>
Case forward_mode(const std::shared_ptr<Model>& model, const Tensor& inputs, bool along_weights) {
  const auto call = [=](const StateDict& parameters) {
    return func::functional_call(*model, parameters, inputs);
  };
  const auto run = [=, parameters = parameters_of(*model)] {
    const tenon::NoGradGuard no_grad;
    return Tensors{std::get<1>(
        along_weights ? func::jvp(call, parameters, parameters)
                      : func::jvp([&](const Tensors& in) { return (*model)(in[0]); }, {inputs}, {inputs}))};
  };
  return {{}, run, [=] {
            const tenon::NoGradGuard no_grad;
            return (*model)(inputs);
          }};
}

Case make_case(const std::string& name, double scale) {
  const auto scaled = [&](double size) { return std::max<int64_t>(std::llround(size * scale), 1); };
  const bool is_jvp = name.starts_with("jvp");
  const bool along_weights = name.starts_with("jvp_weights");
  if (name.ends_with("cnn")) {
    const auto model = in_eval_mode(make_cnn(scaled(32), 3));
    const Tensor images = tenon::randn({scaled(64), 1, 28, 28});
    return is_jvp ? forward_mode(model, images, along_weights)
                  : per_sample(model, images, tenon::randint(10, {images.size(0)}));
  }
  if (name.ends_with("gpt")) {
    const auto model = in_eval_mode(Gpt(65, scaled(128), 4 * scaled(32), 4));
    const Tensor ids = tenon::randint(65, {scaled(16), scaled(128)});
    return is_jvp ? forward_mode(model, ids, along_weights) : per_sample(model, ids, ids.roll(1, 1));
  }
  const int64_t width = scaled(256);
  const auto model =
      in_eval_mode(nn::Sequential{nn::Linear(width, 2 * width), nn::Tanh(), nn::Linear(2 * width, 2 * width),
                                  nn::Tanh(), nn::Linear(2 * width, width / 2)});
  model->requires_grad_(false);
  const Tensor inputs = tenon::randn({scaled(128), width});
  const Tensor targets = tenon::randint(width / 2, {inputs.size(0)});
  if (is_jvp) return forward_mode(model, inputs, along_weights);
  if (name == "jacobian")
    return {with_batch(*model, inputs, targets), [=] { return Tensors{func::jacrev(*model)(inputs[0])}; }};
  TENON_CHECK(name == "hvp", "there is no case '{}'", name);
  const auto loss = [=](const StateDict& parameters) {
    return tenon::cross_entropy(func::functional_call(*model, parameters, inputs), targets);
  };
  return {with_batch(*model, inputs, targets), [=, parameters = parameters_of(*model)] {
            return tensors_of(std::get<1>(func::jvp(func::grad(loss), parameters, parameters)));
          }};
}

}  // namespace

int main(int argc, char** argv) try {
  TENON_CHECK(argc == 5, "usage: tenon_bench_transforms CASE SCALE SECONDS FILE");
  tenon::set_num_threads(2);
  tenon::manual_seed(0);
  const Case chosen = make_case(argv[1], std::stod(argv[2]));
  const double seconds = std::stod(argv[3]);
  tenon::save(chosen.shared, argv[4]);
  double squares = 0;
  for (const Tensor& result : chosen.run())
    squares += result.to(tenon::kFloat64).square().sum().item<double>();
  if (seconds == 0) {
    const tenon::Profiler profiler;
    for (int i = 0; i < 10; ++i) chosen.run();
    std::cout << profiler.table();
    return 0;
  }
  const double forward_ms = chosen.forward ? median_ms([&] { chosen.forward(); }, seconds) : 0;
  fmt::print(R"({{"ms": {}, "forward_ms": {}, "norm": {}}})", median_ms([&] { chosen.run(); }, seconds),
             forward_ms, std::sqrt(squares));
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
