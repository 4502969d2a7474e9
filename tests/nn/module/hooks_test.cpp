// named_modules, and forward hooks.

#include <algorithm>

#include "checks.h"
#include "core/src/device/capture.h"

namespace tenon::test {
namespace {

using Names = std::vector<std::string>;

struct Plain : nn::Module {
  nn::Linear fc{4, 4};
  TENON_FIELDS(fc)
  Tensor operator()(const Tensor& x) const { return reported(x + fc(x)); }
};

struct OptedIn : nn::Module {
  nn::Linear fc{4, 4};
  TENON_FIELDS(fc)
  Tensor operator()(const Tensor& x) const { return nn::hooked(*this, x + fc(x)); }
};

template <class Base>
struct Negated : Base {
  Tensor operator()(const Tensor& x) const { return -Base::operator()(x); }
};

template <class Base>
struct NegatedOptedIn : Base {
  Tensor operator()(const Tensor& x) const { return nn::hooked(*this, -Base::operator()(x)); }
};

struct Network : nn::Module {
  std::vector<OptedIn> layers = std::vector<OptedIn>(2);
  Plain plain;
  Negated<nn::Tanh> derived;
  nn::Sequential head{nn::Linear(4, 2), nn::ReLU()};
  TENON_FIELDS(layers, plain, derived, head)
  Tensor operator()(const Tensor& x) const { return head(derived(plain(layers[1](layers[0](x))))); }
};

// The outputs of every call of one sub-module.
struct Recorder {
  Recorder(nn::Module& model, const std::string& name)
      : handle(model.register_forward_hook(name, [this](const Tensor& y) { outputs.push_back(y); })) {}
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder() { handle.remove(); }

  Tensor only() const {
    REQUIRE(outputs.size() == 1);
    return outputs[0];
  }

  std::vector<Tensor> outputs;
  nn::ForwardHookHandle handle;
};

Tensor zeroed(const Tensor& output) { return zeros_like(output); }

Names names_of(const nn::Module& model) {
  Names names;
  for (const auto& entry : model.named_modules()) names.push_back(entry.first);
  return names;
}

// `call` returns the model's main output.
void check_each_hook_runs_once(nn::Module& model, const std::function<Tensor()>& call) {
  const Tensor plain = call();
  for (const std::string& name : names_of(model)) {
    CAPTURE(name);
    const Recorder recorder(model, name);
    CHECK_SAME(call(), plain);
    CHECK(recorder.outputs.size() == 1);
    const auto handle = model.register_forward_hook(name, zeroed);
    CHECK(!call().equal(plain));
    handle.remove();
  }
  model.register_forward_hook("", zeroed);
  CHECK_SAME(call(), zeroed(plain));
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("named_modules lists the root first, each module before its own, and a shared one once") {
  Network model;
  CHECK(names_of(model) == Names{"", "layers.0", "layers.0.fc", "layers.1", "layers.1.fc", "plain",
                                 "plain.fc", "derived", "head", "head.0", "head.1"});
  CHECK(model.named_modules()[0].second == &model);
  CHECK(model.named_modules()[4].second == &model.layers[1].fc);

  struct Sharing : nn::Module {
    std::shared_ptr<Plain> a = std::make_shared<Plain>();
    std::shared_ptr<Plain> b = a;
    TENON_FIELDS(a, b)
  } sharing;
  CHECK(names_of(sharing) == Names{"", "a", "a.fc"});
  const Recorder recorder(sharing, "b.fc");
  (*sharing.a)(ones({4}));
  CHECK(recorder.outputs.size() == 1);
}

TEST_CASE("hooks read and replace an output in order, until they are removed") {
  OptedIn model;
  const Tensor x = randn({3, 4});
  const Tensor inner = model.fc(x);
  const Tensor gain = full({}, 2.0).requires_grad_();
  const auto scaling = model.register_forward_hook("fc", [&](const Tensor& y) { return y * gain; });
  model.register_forward_hook("fc", [](const Tensor& /*y*/) { return Tensor(); });
  const Recorder recorder(model, "fc");
  const Tensor y = model(x);
  CHECK_SAME(y, x + inner * 2);
  CHECK_SAME(recorder.only(), inner * 2);
  y.sum().backward();
  CHECK_CLOSE(gain.grad(), inner.sum(), 1e-6);

  scaling.remove();
  scaling.remove();
  CHECK_SAME(model(x), x + inner);
  CHECK(recorder.outputs.size() == 2);
}

TEST_CASE("a hook may remove itself, or throw") {
  nn::Sequential model{nn::Identity()};
  nn::ForwardHookHandle handle;
  handle = model.register_forward_hook("0", [&handle, offset = ones({1})](const Tensor& y) {
    handle.remove();
    return y + offset;
  });
  CHECK_VALUES(model(ones({1})), {2});
  CHECK_VALUES(model(ones({1})), {1});
  model.register_forward_hook("0", [](const Tensor& /*y*/) { throw std::runtime_error("too large"); });
  CHECK_THROWS_WITH(model(ones({1})), doctest::Contains("too large"));
}

TEST_CASE("hooks move with their module, and a handle may outlive it") {
  auto original = std::make_unique<Network>();
  const Recorder inner(*original, "layers.1");
  const Recorder stage(*original, "head.0");
  const Recorder member(*original, "plain.fc");
  Network moved = std::move(*original);
  original.reset();
  moved.layers.reserve(100);
  CHECK(moved.parameters().size() == 8);
  moved(ones({4}));
  CHECK((inner.outputs.size() == 1 && stage.outputs.size() == 1 && member.outputs.size() == 1));

  inner.handle.remove();
  moved.plain.fc = nn::Linear(4, 4);
  member.handle.remove();
  moved(ones({4}));
  CHECK((inner.outputs.size() == 1 && stage.outputs.size() == 2 && member.outputs.size() == 1));
}

TEST_CASE("a hook on any kind of stage runs once, with the output of the most derived class") {
  const auto check = [](auto stage) {
    const Tensor x = randn({3, 4});
    const Tensor expected = stage(x);
    nn::Sequential model;
    model.push_back(std::move(stage));
    const Recorder recorder(model, "0");
    model(x);
    CHECK_SAME(recorder.only(), expected);
  };
  check(nn::Linear(4, 4));
  check(nn::Sequential{nn::Tanh()});
  check(Plain());
  check(OptedIn());
  check(Negated<nn::Tanh>());
  check(Negated<OptedIn>());
  check(NegatedOptedIn<nn::Tanh>());
  check(NegatedOptedIn<OptedIn>());
}

TEST_CASE("a hook inside a fused run sees its module's own output and layout") {
  nn::Sequential model{nn::Conv2d(3, 8, 3), nn::BatchNorm2d(8), nn::ReLU(),   nn::MaxPool2d(2),
                       nn::Flatten(),       nn::Linear(72, 5),  nn::Sigmoid()};
  const Tensor x = randn({4, 3, 8, 8});
  std::vector<Tensor> expected = {model.at<nn::Conv2d>(0)(x)};
  expected.push_back(model.at<nn::BatchNorm2d>(1)(expected.back()));
  expected.push_back(expected.back().relu());
  expected.push_back(max_pool2d(expected.back(), 2));
  expected.push_back(expected.back().flatten(1));
  expected.push_back(model.at<nn::Linear>(5)(expected.back()));
  expected.push_back(expected.back().sigmoid());
  for (size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(i);
    const Recorder recorder(model, std::to_string(i));
    CHECK_CLOSE(model(x), expected.back(), 1e-5);
    CHECK_CLOSE(recorder.only(), expected[i], 1e-5);
    CHECK(recorder.only().is_contiguous());
  }

  // With the hooks gone, both runs are fused again.
  const Profiler profiler;
  model(x);
  for (const std::string name : {"conv2d_batch_norm", "linear_activation"})
    CHECK(std::ranges::count(profiler.rows(), name, &Profiler::Row::name) == 1);
}

TEST_CASE("chain passes on a hook's replacement") {
  nn::Linear layer(4, 2);
  layer.register_forward_hook("", zeroed);
  CHECK_VALUES(nn::chain(ones({4}), layer, nn::Sigmoid()), {0.5, 0.5});
}

TEST_CASE("hooks run on modules with several results, and on all the parts of built-in modules") {
  const Tensor x = randn({5, 3, 8});
  nn::LSTM lstm(8, 4, {.num_layers = 2});
  check_each_hook_runs_once(lstm, [&] { return std::get<0>(lstm(x)); });
  nn::GRU gru(8, 4);
  check_each_hook_runs_once(gru, [&] { return std::get<0>(gru(x)); });
  nn::LSTMCell cell(8, 4);
  check_each_hook_runs_once(cell, [&] { return std::get<0>(cell(x[0])); });
  nn::MultiheadAttention attention(8, 2);
  nn::add_lora(attention, {.target_modules = {"out_proj"}});
  check_each_hook_runs_once(attention, [&] { return std::get<0>(attention(x, x, x)); });
  nn::MoE moe(8, 4, 4, {.shared_experts = 1, .gate_shared = true});
  check_each_hook_runs_once(moe, [&] { return moe(x); });

  std::vector<nn::Linear> experts;
  experts.emplace_back(8, 8);
  experts.emplace_back(8, 8);
  nn::MoEWith own(nn::TopKRouter(8, 2), nn::ExpertList(std::move(experts)), 2);
  check_each_hook_runs_once(own, [&] { return own.forward(x).output; });
}

TEST_CASE("a hook on a router gets the logits, and can steer the tokens") {
  nn::MoE moe(8, 4, 4);
  const Tensor x = randn({6, 8});
  const Recorder recorder(moe, "gate");
  moe.register_forward_hook("gate", [](const Tensor& logits) { return logits + tensor({0, 99, 0, 99}); });
  CHECK_VALUES(moe.forward(x).counts, {0, 6, 0, 6});
  CHECK_SAME(recorder.only(), moe.gate.logits_of(x));
}

TEST_CASE("linear_cross_entropy shows all the logits to a hook on its head, once") {
  nn::Linear head(4, 7);
  const Tensor x = randn({2, 300, 4});
  const Tensor target = randint(7, {2, 300});
  const Tensor expected = cross_entropy((head(x) * 3).flatten(0, 1), target.flatten());
  head.register_forward_hook("", [](const Tensor& logits) { return logits * 3; });
  const Recorder recorder(head, "");
  const Tensor loss = nn::linear_cross_entropy(x, head, target);
  CHECK_CLOSE(loss, expected, 1e-5);
  loss.backward();
  CHECK_CLOSE(head.weight.grad(), autograd::grad({expected}, {head.weight})[0], 1e-5);
  CHECK(recorder.only().sizes() == IntArrayRef{2, 300, 7});
}

TEST_CASE("a replacement is part of what recompute replays") {
  nn::Sequential model{nn::Linear(4, 4), nn::Tanh()};
  model.register_forward_hook("0", [](const Tensor& y) { return y.sin(); });
  const Tensor x = randn({3, 4}).requires_grad_();
  CHECK_SAME(autograd::grad({autograd::recompute(model, x).sum()}, {x})[0],
             autograd::grad({model(x).sum()}, {x})[0]);
}

TEST_CASE("a summary runs no hook, and shows the shape of a module that has opted in") {
  Network model;
  const Recorder recorder(model, "layers.0");
  CHECK(nn::summary(model, {3, 4}).layers[1].output_shapes == std::vector<std::vector<int64_t>>{{3, 4}});
  CHECK(recorder.outputs.empty());
}

TEST_CASE("a hook that could never run is refused") {
  Network model;
  CHECK_ERROR(model.register_forward_hook("layers.1.fx", zeroed), "no sub-module named 'layers.1.fx'",
              "'layers.1.fc'");
  CHECK_ERROR(model.register_forward_hook("plain", zeroed), "'plain' is a Plain",
              "nn::hooked(*this, output)");
  CHECK_ERROR(model.register_forward_hook("derived", zeroed), "nn::hooked(*this, output)");
  CHECK_ERROR(model.register_forward_hook("", zeroed), "is a Network");
  nn::Linear layer(32, 32);
  nn::quantize(layer, nn::Quantization::Int8);
  CHECK_ERROR(layer.register_forward_hook("quantized", zeroed), "QuantizedWeight, which is never called");
}

TEST_CASE("a captured step refuses a hook, which its replays would skip") {
  nn::Identity model;
  const Tensor x = ones({1});
  detail::Capture capture(kCPU);
  const auto call_in_capture = [&] {
    const std::shared_ptr<void> ends_capture(nullptr, [](void*) { detail::active_capture = nullptr; });
    detail::active_capture = &capture;
    model(x);
  };
  call_in_capture();
  const auto handle = model.register_forward_hook("", zeroed);
  CHECK_ERROR(capture.prepare_replay(), "Identity has a forward hook");
  CHECK_ERROR(call_in_capture(), "Identity has a forward hook");
  handle.remove();
  CHECK_NOTHROW(capture.prepare_replay());
}

TEST_SUITE_END();

}  // namespace tenon::test
