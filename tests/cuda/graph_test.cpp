// Captured steps, against the same steps run operator by operator.

#include <atomic>
#include <set>
#include <thread>

#include "checks.h"
#include "mixed_training.h"
#include "ops/cuda_backend/exclusive_use.h"
#include "ops/cuda_backend/runtime.h"

namespace tenon::test {
namespace {

using Tensors = std::vector<Tensor>;
using MakeOptimizer = std::function<std::unique_ptr<optim::Optimizer>(const Tensors&)>;

template <class Optimizer>
MakeOptimizer maker(const OptionsOf<Optimizer>& options) {
  return [=](const Tensors& params) { return std::make_unique<Optimizer>(params, options); };
}

struct Plan {
  std::function<nn::Sequential()> model;
  MakeOptimizer optimizer = maker<optim::Adam>({.lr = 0.02});
  int steps = 4;
  Dtype precision = kFloat32;
  bool recomputes = false;
};

nn::Sequential small_mlp() {
  return {nn::Flatten(), nn::Linear(64, 8), nn::BatchNorm1d(8),
          nn::ReLU(),    nn::Dropout(0.3),  nn::Linear(8, 3)};
}

// All that training leaves behind.
StateDict train(const Plan& plan, bool captures) {
  manual_seed(2);
  nn::Sequential model = plan.model();
  model.to(kCUDA);
  const auto optimizer = plan.optimizer(model.parameters());
  optim::OneCycleLR schedule(*optimizer, 0.05, {.total_steps = plan.steps + 1, .cycle_momentum = false});
  int runs = 0;
  const cuda::Graph::Step step = [&](TensorList batch) {
    ++runs;
    optimizer->zero_grad();
    const AutocastGuard autocast(plan.precision);
    const auto forward = [&](const Tensor& images) { return model(images); };
    const Tensor loss =
        cross_entropy(plan.recomputes ? autograd::recompute(forward, batch[0]) : forward(batch[0]), batch[1]);
    loss.backward();
    const Tensor norm = nn::clip_grad_norm_(model.parameters(), 0.5);
    optimizer->step();
    return Tensors{loss, norm};
  };
  cuda::Graph graph(kCUDA, step);
  Tensors results;
  const int64_t waits = cuda::counters.waits;
  for (int i = 0; i < plan.steps; ++i) {
    // One batch is smaller, as the last of an epoch is.
    const int64_t size = i == 10 ? 3 : 6;
    const Tensor images = randn({size, 1, 8, 8});
    const Tensor labels = randint(3, {size});
    results.push_back(stack(captures ? graph({images, labels}) : step({images.cuda(), labels.cuda()})));
    schedule.step();
  }
  CHECK(cuda::counters.waits == waits);
  CHECK(runs == (captures ? 2 + (plan.steps > 10) : plan.steps));

  StateDict state = optimizer->state_dict();
  for (const auto& [name, values] : model.state_dict()) state[name] = values;
  for (const auto& [name, values] : state.clone())
    state[name + ".version"] = tensor(static_cast<int64_t>(state[name].impl().storage->version()));
  for (const auto& [name, parameter] : model.named_parameters()) state[name + ".grad"] = parameter.grad();
  state["results"] = stack(results);
  state["generator"] = get_rng_state();
  return state;
}

void check_replays(const Plan& plan) {
  const StateDict expected = train(plan, false);
  const StateDict actual = train(plan, true);
  REQUIRE(actual.size() == expected.size());
  CHECK(expected["results"].isfinite().all().item<bool>());
  for (const auto& entry : expected) {
    INFO(entry.first);
    CHECK_SAME(actual[entry.first], entry.second);
  }
}

cuda::Graph graph_of(const std::function<void()>& body) {
  return {kCUDA, [=](TensorList /*inputs*/) {
            body();
            return Tensors();
          }};
}

cuda::Graph captured(const std::function<void()>& body) {
  cuda::Graph graph = graph_of(body);
  graph();
  graph();
  return graph;
}

Tensor parameter(Dtype dtype = kFloat32) {
  return ones({2, 2}, TensorOptions(dtype).device(kCUDA)).requires_grad_();
}

void descend(const Tensor& w, optim::Optimizer& optimizer) {
  optimizer.zero_grad();
  dropout(w, 0.5, true).square().sum().backward();
  optimizer.step();
}

// The sample in float32 on the GPU. Its tensors that require grad are added to `leaves`.
Sample on_gpu(Sample sample, Tensors& leaves) {
  const auto move = [&](const Tensor& t) {
    if (!t.defined()) return t;
    const Tensor moved = t.detach().to(kCUDA, t.is_floating_point() ? kFloat32 : t.dtype());
    return t.requires_grad() ? leaves.emplace_back(moved.requires_grad_()) : moved;
  };
  for (Value& value : sample) {
    if (value.isTensor()) {
      value = move(value.toTensor());
    } else if (value.get_if<Tensors>() != nullptr) {
      Tensors list = value.toTensorVector();
      for (Tensor& t : list) t = move(t);
      value = list;
    } else if (value.get_if<Device>() != nullptr) {
      value = Device(kCUDA);
    }
  }
  return sample;
}

// The operator's results, then their gradients.
Tensors both_passes(const Operator& op, const Sample& sample, const Tensors& leaves) {
  Tensors results;
  for (const Tensor& output : op.call(sample)) {
    if (!output.defined()) continue;
    results.push_back(output.detach());
    if (!output.requires_grad()) continue;
    for (const Tensor& grad : autograd::grad({output}, leaves, {ones_like(output)}, true, false, true)) {
      if (grad.defined()) results.push_back(grad);
    }
  }
  return results;
}

}  // namespace

TEST_SUITE_BEGIN("cuda_graphs");

TEST_CASE("training in 16 bits on the GPU follows float32's loss curve") { check_mixed_training(kCUDA, 12); }

TEST_CASE("twenty replays with dropout, Adam and a schedule equal twenty eager steps") {
  check_replays({.model = small_mlp, .steps = 22});
}

TEST_CASE("replays equal eager steps with convolution, autocast, recomputation and each optimizer") {
  check_replays({.model = mixed_cnn, .steps = 3, .precision = kBFloat16});
  check_replays({.model = small_mlp, .precision = kBFloat16, .recomputes = true});
  for (const MakeOptimizer& optimizer :
       {maker<optim::SGD>({}), maker<optim::SGD>({.momentum = 0.9}), maker<optim::AdamW>({.amsgrad = true}),
        maker<optim::RMSprop>({.centered = true}), maker<optim::Adagrad>({.lr_decay = 0.5}),
        maker<optim::Adadelta>({})}) {
    check_replays(
        {.model = [] { return nn::Sequential{nn::Flatten(), nn::Linear(64, 3)}; }, .optimizer = optimizer});
  }
}

TEST_CASE("every kind of random number in a replay follows its generator, through a new seed too") {
  Generator own;
  const cuda::Graph::Step step = [&](TensorList /*inputs*/) {
    const Tensor q = rand({1, 2, 5, 16}, kCUDA).to(kBFloat16).requires_grad_();
    const Tensor attended = scaled_dot_product_attention(q, q, q, {}, 0.5);
    attended.sum().backward();
    return Tensors{attended, q.grad(), randn({7}, own, kCUDA), randint(1000, {9}, kCUDA)};
  };
  cuda::Graph graph(kCUDA, step);
  for (const uint64_t seed : {1, 2, 3, 4}) {
    const GeneratorGuard guard{Generator(seed)};
    own.set_current_seed(seed + 10);
    const Tensors expected = step({});
    manual_seed(seed);
    own.set_current_seed(seed + 10);
    const Tensors actual = graph();
    for (size_t i = 0; i < expected.size(); ++i) CHECK_SAME(actual[i], expected[i]);
  }
  CHECK(graph.is_captured());
}

TEST_CASE("every operator and its gradient can be captured, except those that wait or upload") {
  // The second derivatives of the step functions upload a zero, and groups of unequal sizes a table.
  const std::set<std::string> refused = {"binary_cross_entropy_terms",
                                         "bincount",
                                         "ctc_terms",
                                         "ctc_terms_backward",
                                         "grouped_linear",
                                         "grouped_outer",
                                         "nonzero",
                                         "quantile",
                                         "unique_rows",
                                         "ceil_backward",
                                         "floor_backward",
                                         "round_backward",
                                         "sign_backward",
                                         "trunc_backward"};
  for (const auto& entry : builtin_samples()) {
    const Operator& op = find_operator(entry.first);
    // Linear algebra goes by way of the host.
    if (!op.traits().writes.empty() || op.record().label.starts_with("linalg_") ||
        refused.contains(std::string(op.record().label)))
      continue;
    INFO(entry.first);
    Tensors leaves;
    const Sample sample = on_gpu(entry.second.samples[0], leaves);
    cuda::Graph graph(kCUDA, [&](TensorList /*inputs*/) { return both_passes(op, sample, leaves); });
    Tensors expected;
    Tensors actual;
    CHECK_NOTHROW((expected = graph(), actual = graph()));
    for (size_t i = 0; i < actual.size(); ++i) CHECK_SAME(actual[i], expected.at(i));
  }
}

TEST_CASE("a mixture with padded capacity replays, and goes on counting its tokens") {
  std::vector<Tensor> biases;
  for (const bool captures : {false, true}) {
    manual_seed(3);
    nn::MoE layer(
        4, 2, 4,
        {.top_k = 2, .scoring = nn::Scoring::Sigmoid, .capacity_factor = 1, .pad_to_capacity = true});
    layer.to(kCUDA);
    optim::SGD optimizer(layer.parameters(), {.lr = 0.1});
    const cuda::Graph::Step step = [&](TensorList tokens) {
      optimizer.zero_grad();
      const Tensor loss = layer(tokens[0]).square().sum();
      (loss + layer.aux_loss()).backward();
      optimizer.step();
      return Tensors();
    };
    cuda::Graph graph(kCUDA, step);
    for (int i = 0; i < 5; ++i) {
      const Tensor tokens = randn({7, 4}, kCUDA);
      captures ? graph(tokens) : step(tokens);
      if (i % 2 == 0) layer.update_bias(0.1);
    }
    biases.push_back(cat({layer.gate.e_score_correction_bias, layer.gate.weight.detach().flatten()}));
  }
  CHECK_SAME(biases[1], biases[0]);
}

TEST_CASE("a replay is one launch, reports bad input, and is seen by autograd") {
  const Tensor total = zeros({3}, kCUDA);
  const Tensor places = zeros({3}, dtype(kInt64).device(kCUDA));
  cuda::Graph graph = captured([&] { total.add_((total + 1).index_select(0, places)); });
  const Tensor product = ones({3}, kCUDA).requires_grad_() * total;
  const int64_t launches = cuda::counters.launches;
  graph();
  CHECK(cuda::counters.launches - launches == 1);
  CHECK_VALUES(total, {7, 7, 7});
  CHECK_ERROR(product.sum().backward(), "changed in place");
  places.fill_(5);
  graph();
  CHECK_ERROR(cuda::synchronize(), "index 5");
}

TEST_CASE("a graph runs its step on the CPU, under a profiler, and inside another") {
  const cuda::Graph::Step twice = [](TensorList inputs) { return Tensors{inputs[0] * 2}; };
  cuda::Graph on_cpu(kCPU, twice);
  cuda::Graph inner(kCUDA, twice);
  cuda::Graph outer(kCUDA, [&](TensorList inputs) { return inner(inner(inputs)); });
  for (const double x : {1, 2, 3}) {
    CHECK_VALUES(on_cpu(tensor(x))[0], 2 * x);
    CHECK_VALUES(outer(tensor(x))[0], 4 * x);
  }
  CHECK(!on_cpu.is_captured());
  CHECK(outer.is_captured());
  int runs = 0;
  cuda::Graph counted = captured([&] { ++runs; });
  const Profiler profiler;
  counted();
  CHECK(runs == 3);
}

TEST_CASE("a wait during capture throws, and leaves the optimizer, the generator and the GPU as they were") {
  const Tensor w = parameter();
  optim::Adam optimizer({w});
  bool waits = false;
  cuda::Graph graph = graph_of([&] {
    descend(w, optimizer);
    if (waits) w.sum().item();
  });
  graph();
  const Tensor weights = w.detach().clone();
  const Tensor gradient = w.grad().clone();
  const Tensor generator = get_rng_state();
  const uint64_t version = w.impl().storage->version();
  waits = true;
  CHECK_ERROR(graph(), "cuda::Graph: item:", "cannot be captured", "waits for the GPU");
  CHECK(!graph.is_captured());
  CHECK_SAME(w, weights);
  CHECK_SAME(w.grad(), gradient);
  CHECK_SAME(get_rng_state(), generator);
  CHECK(w.impl().storage->version() == version);
  CHECK_VALUES(optimizer.state_dict()["state.0.step"], 1);
  waits = false;
  graph();
  CHECK(graph.is_captured());
  CHECK_VALUES(optimizer.state_dict()["state.0.step"], 2);
}

TEST_CASE("a capture refuses what a replay would get wrong") {
  const Tensor w = parameter();
  const Tensor doubles = parameter(kFloat64);
  const Tensor on_cpu = zeros({2});
  Tensor state = zeros({2}, kCUDA);
  optim::Adam adam({w});
  optim::Adam of_doubles({doubles});
  optim::Muon muon({w});
  optim::StepLR schedule(adam, 1);
  const optim::GradScaler scaler;
  const std::pair<std::function<void()>, const char*> cases[] = {
      {[] { cuda::synchronize(); }, "waits for the GPU"},
      {[&] { w.nonzero(); }, "waits for the GPU"},
      {[&] { on_cpu.cuda(); }, "uploads"},
      {[] { randperm(4, kCUDA); }, "uploads"},
      {[&] { on_cpu.add_(1); }, "writes to a tensor on another device"},
      {[&] { state.mul_(rand({})); }, "random numbers on another device"},
      {[] { manual_seed(1); }, "generator"},
      {[] { rand({2}, Generator(1), kCUDA); }, "generator"},
      {[&] { schedule.step(); }, "step the scheduler outside"},
      {[&] { descend(w, muon); }, "would never change"},
      {[&] { descend(doubles, of_doubles); }, "must be float32"},
      {[&] { scaler.scale(w); }, "GradScaler"},
      {[&] { state = state + 1; }, "change it in place"}};
  for (const auto& [body, cause] : cases) CHECK_ERROR(captured(body), cause);
  if (cuda::device_count() > 1) CHECK_ERROR(captured([&] { w.to("cuda:1"); }), "the graph is on cuda:0");

  cuda::Graph forward(kCUDA, [&](TensorList /*inputs*/) { return Tensors{w * 2}; });
  forward();
  CHECK_ERROR(forward(), "no gradient leaves a graph");
  CHECK_ERROR(forward(w), "input 0 requires grad");
  optim::Adam late({w});
  bool steps = false;
  CHECK_ERROR(captured([&] { std::exchange(steps, true) ? descend(w, late) : void(); }), "make state");
  CHECK_VALUES(ones({3}, kCUDA).sum(), 3);
}

TEST_CASE("a replay refuses to run on state that was replaced") {
  using Change = std::function<void(const Tensor&, std::optional<optim::Adam>&)>;
  const std::pair<Change, const char*> cases[] = {
      {[](const Tensor& w, auto&) { w.set_data(w.detach().clone()); }, "was replaced"},
      {[](const Tensor& w, auto&) { w.requires_grad_(false); }, "other parameters to train"},
      {[](const Tensor&, auto& adam) { adam->load_state_dict(adam->state_dict()); }, "state was replaced"},
      {[](const Tensor&, auto& adam) { adam->param_groups()[0].options.amsgrad = true; }, "other state"},
      {[](const Tensor&, auto& adam) { adam->param_groups()[0].options.eps = -1; }, "eps"},
      {[](const Tensor&, auto& adam) { adam.reset(); }, "no longer exists"}};
  for (const auto& [change, cause] : cases) {
    const Tensor w = parameter();
    std::optional<optim::Adam> adam(std::in_place, Tensors{w});
    cuda::Graph graph = captured([&] { descend(w, *adam); });
    change(w, adam);
    const Tensor generator = get_rng_state();
    CHECK_ERROR(graph(), cause);
    CHECK_SAME(get_rng_state(), generator);
  }
  const Tensor factor = tensor(2.0);
  const Tensor total = ones({2}, kCUDA);
  cuda::Graph scaling = captured([&] { total.mul_(factor); });
  factor.fill_(3);
  CHECK_ERROR(scaling(), "its value is part of the graph");
}

TEST_CASE("inside one long autocast scope, neither a replay nor the code around it reads a stale weight") {
  const Tensor w = parameter();
  const Tensor x = eye(2, kCUDA);
  const NoGradGuard no_grad;
  const AutocastGuard autocast(kBFloat16);
  cuda::Graph graph(kCUDA, [&](TensorList /*inputs*/) {
    const Tensor product = mm(x, w);
    w.add_(1);
    return Tensors{product};
  });
  for (const double value : {1, 2, 3, 4}) {
    CHECK_SAME(mm(x, w), full({2, 2}, value));
    CHECK_SAME(graph()[0], full({2, 2}, value));
  }
}

TEST_CASE("gradients add up over replays, unless they were dropped") {
  const Tensor w = parameter();
  cuda::Graph graph = captured([&] { w.sum().backward(); });
  graph();
  CHECK_VALUES(w.grad(), {{3, 3}, {3, 3}});
  w.mutable_grad().reset();
  CHECK_ERROR(graph(), "call zero_grad() in the step");
}

TEST_CASE("other threads wait for a capture") {
  std::atomic<bool> started = false;
  std::atomic<bool> finished = false;
  std::thread other;
  {
    const cuda::ExclusiveUse alone(0);
    other = std::thread([&] {
      started = true;
      const cuda::DeviceGuard guard(0);
      finished = true;
    });
    while (!started) std::this_thread::yield();
    for (int i = 0; i < 100; ++i) std::this_thread::yield();
    CHECK(!finished);
  }
  other.join();
  CHECK(finished);
}

TEST_CASE("a replay throws if a module is no longer in the mode in which it was captured") {
  nn::Dropout dropout(0.5);
  cuda::Graph graph(kCUDA, [&](TensorList inputs) { return Tensors{dropout(inputs[0])}; });
  const Tensor x = ones({64});
  for (int call = 0; call < 3; ++call) graph({x});
  dropout.eval();
  CHECK_ERROR(graph({x}), "Dropout was in training mode");
  dropout.train();
  CHECK_VALUES(graph({x})[0].max(), 2);
}

TEST_SUITE_END();

TEST_CASE("a graph reuses its memory within the step, keeps it from others, and releases it" *
          doctest::test_suite("cuda_cache")) {
  constexpr int64_t kBytes = 4 << 20;
  const auto live_blocks = [start = memory_stats(kCUDA).live_bytes] {
    return (memory_stats(kCUDA).live_bytes - start + kBytes / 2) / kBytes;
  };
  const auto block = [] { return empty({kBytes}, dtype(kUInt8).device(kCUDA)); };
  Tensor kept;
  const void* scratch = nullptr;
  {
    cuda::Graph graph = captured([&] {
      kept = block();
      for (int i = 0; i < 5; ++i) scratch = block().narrow(0, 0, 1).fill_(1).data_ptr();
    });
    CHECK(live_blocks() == 2);
    CHECK(block().data_ptr() != scratch);
    empty_cache(kCUDA);
    graph();
    cuda::synchronize();
  }
  CHECK(live_blocks() == 1);
  kept.reset();
  CHECK(live_blocks() == 0);
}

}  // namespace tenon::test
