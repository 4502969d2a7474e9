#include <cmath>

#include "checks.h"

namespace tenon::test {
namespace {

using Names = std::vector<std::string>;

struct Block : nn::Module {
  nn::Linear inner{2, 2, {.bias = false}};
  nn::Buffer steps{zeros({}, kInt64)};
  nn::Buffer scratch{ones({2}), {.persistent = false}};
  nn::Parameter gain{ones({1})};
  TENON_FIELDS(inner, steps, scratch, gain)

  Tensor operator()(const Tensor& x) const { return gain * inner(x); }
};

struct Derived : Block {
  std::vector<nn::Parameter> list{nn::Parameter(ones({1})), nn::Parameter(ones({2}))};
  std::vector<nn::Linear> layers;
  std::optional<nn::Linear> absent;
  std::optional<nn::Dropout> present{0.5};
  nn::Parameter own{ones({})};
  TENON_FIELDS(list, layers, absent, present, own)

  Derived() { layers.emplace_back(1, 1); }
};

struct Tied : nn::Module {
  nn::Linear first{2, 2, {.bias = false}};
  nn::Linear second{2, 2, {.bias = false}};
  TENON_FIELDS(first, second)

  Tied() { second.weight = first.weight; }
};

static_assert(!std::is_copy_constructible_v<Block> && std::is_nothrow_move_constructible_v<Derived>);
static_assert(!std::is_assignable_v<nn::Parameter&, Tensor> && std::is_assignable_v<nn::Buffer&, Tensor>);

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("fields give PyTorch's keys in PyTorch's order, through inheritance and moves") {
  const Names keys = {"gain",   "own",    "steps",           "inner.weight",
                      "list.0", "list.1", "layers.0.weight", "layers.0.bias"};
  std::vector<Derived> moved(1);
  moved.resize(5);
  moved[1] = std::move(moved[0]);
  CHECK(moved[1].state_dict().keys() == keys);
  CHECK(moved[1].parameters().size() == 7);
  CHECK(moved[1].parameters()[0].is_same(moved[1].gain));
  CHECK(moved[1].named_buffers().keys() == Names{"steps", "scratch"});

  const Block sliced = std::move(moved[2]);
  CHECK(sliced.state_dict().keys() == Names{"gain", "steps", "inner.weight"});
}

TEST_CASE("a Parameter starts a history of its own, and a Buffer keeps its options") {
  const nn::Parameter parameter(variable({2}) * 2);
  CHECK(parameter.is_leaf());
  CHECK(parameter.requires_grad());
  Block block;
  block.scratch = zeros({3});
  CHECK(!block.state_dict().contains("scratch"));
  block.steps = {};
  block.gain = std::nullopt;
  CHECK(block.state_dict().keys() == Names{"inner.weight"});
}

TEST_CASE("converting a module leaves alone the tensor that its buffer was made from") {
  const Tensor mask = ones({2});
  Block block;
  block.scratch = mask;
  block.to(kMeta);
  CHECK(block.scratch.is_meta());
  CHECK_VALUES(mask, {1, 1});
}

TEST_CASE("tied parameters are listed once, saved twice, and load from either name") {
  Tied model;
  CHECK(model.parameters().size() == 1);
  CHECK(model.state_dict().keys() == Names{"first.weight", "second.weight"});
  model.load_state_dict({{"second.weight", eye(2)}});
  model.to(kFloat64);
  CHECK(model.first.weight.is_same(model.second.weight));
  CHECK_SAME(model.first.weight, eye(2));
}

TEST_CASE("a load that fails lists every fault and changes nothing") {
  Block model;
  const StateDict before = model.state_dict().clone();
  const StateDict bad = {{"gain", full({1}, 9)}, {"inner.weight", ones({3, 2})}, {"extra", ones({})}};
  CHECK_ERROR(model.load_state_dict(bad), "'steps' is missing", "'extra' is unexpected",
              "'inner.weight' has shape [3, 2]");
  CHECK_ERROR(model.load_state_dict(bad, {.strict = false}), "'inner.weight' has shape");
  CHECK_SAME(model.gain, before.at("gain"));

  const nn::LoadResult result =
      model.load_state_dict({{"gain", full({1}, 9)}, {"extra", ones({})}}, {.strict = false});
  CHECK(result.missing_keys == Names{"steps", "inner.weight"});
  CHECK(result.unexpected_keys == Names{"extra"});
  CHECK(model.gain.dtype() == kFloat32);
  CHECK_VALUES(model.gain, {9});
}

TEST_CASE("a module loads its own tensors under swapped names") {
  nn::BatchNorm1d norm(1);
  StateDict state = norm.state_dict();
  std::swap(state["weight"], state["bias"]);
  norm.load_state_dict(state);
  CHECK_VALUES(cat({norm.weight, norm.bias}), {0, 1});
}

TEST_CASE("to converts in place: layouts, frozen parameters and an earlier optimizer all survive") {
  nn::Sequential model{nn::Conv2d(2, 3, 2), nn::BatchNorm2d(3)};
  const auto& conv = model.at<nn::Conv2d>(0);
  conv.bias.requires_grad_(false);
  optim::Adam optimizer(model.parameters());
  const auto step = [&](Dtype dtype) {
    model(randn({2, 2, 3, 3}, dtype)).pow(3).sum().backward();
    optimizer.step();
  };
  step(kFloat32);
  model.to(kFloat64);
  const Tensor before = conv.weight.detach().clone();
  step(kFloat64);
  CHECK(!equal(conv.weight, before));
  CHECK(conv.weight.strides() == IntArrayRef{8, 1, 4, 2});
  CHECK(conv.weight.grad().dtype() == kFloat64);
  CHECK(model.at<nn::BatchNorm2d>(1).num_batches_tracked.dtype() == kInt64);
  CHECK(!conv.bias.grad().defined());
  CHECK(!optimizer.state_dict().contains("state.1.step"));
  CHECK_ERROR(model.to(kInt32), "floating point", "int32");
}

TEST_CASE("Sequential nests, moves, names its stages, and says which one failed") {
  nn::Sequential inner{Block(), nn::Dropout({.p = 0.25})};
  nn::Sequential moved{std::move(inner)};
  CHECK(moved.size() == 2);
  nn::Sequential model{nn::Flatten()};
  model.push_back(std::move(moved));

  Names visited;
  model.for_each<nn::Linear>(
      [&](const std::string& name, nn::Linear& /*layer*/) { visited.push_back(name); });
  CHECK(visited == Names{"1.0.inner"});
  model.eval();
  CHECK(!model.at<nn::Sequential>(1).at<nn::Dropout>(1).is_training());
  CHECK_SAME(model(ones({1, 2, 1})), model.at<nn::Sequential>(1).at<Block>(0)(ones({1, 2})));
  CHECK(to_string(model) ==
        "Sequential(\n  (0): Flatten(start_dim=1, end_dim=-1)\n  (1): Sequential(\n    (0): Block(\n"
        "      (inner): Linear(in_features=2, out_features=2, bias=False)\n    )\n    (1): Dropout(p=0.25)\n "
        " )\n)");
  CHECK_ERROR(model(ones({1, 3})), "Sequential[1]", "Sequential[0] (Block): linear:", "[1, 3]");
  CHECK_ERROR(model.at<nn::Linear>(0), "position 0 is a Flatten");
  CHECK_ERROR(model.at<nn::Linear>(2), "out of range");
}

TEST_CASE("layers start as PyTorch's do, and check their settings") {
  manual_seed(0);
  const nn::Conv2d conv(40, 200, {3, 5}, {.stride = {1, 2}, .padding = {0, 1}, .groups = 2});
  const double bound = 1 / std::sqrt(20 * 3 * 5);
  CHECK_CLOSE(stack({conv.weight.max(), conv.weight.std() * std::sqrt(3), conv.bias.abs().max()}) / bound,
              ones({3}), 0.03);
  CHECK(conv(zeros({40, 4, 7})).sizes() == IntArrayRef{200, 2, 3});
  CHECK(nn::Conv2d(1, 1, 4, {.padding = "same"})(zeros({1, 1, 5, 6})).sizes() == IntArrayRef{1, 1, 5, 6});
  CHECK(nn::MaxPool2d(3, {.stride = {1, 2}})(zeros({1, 5, 5})).sizes() == IntArrayRef{1, 3, 2});
  CHECK(nn::MaxPool2d(3, {.stride = 2})(zeros({1, 5, 5})).sizes() == IntArrayRef{1, 2, 2});
  CHECK_ERROR(nn::Conv2d(3, 4, 3, {.groups = 2}), "Conv2d:", "2 groups");
  CHECK_ERROR(nn::Dropout(1.5), "Dropout:", "1.5");
  CHECK_ERROR(nn::BatchNorm2d(3)(ones({2, 3})), "BatchNorm2d:", "[2, 3]");
}

TEST_CASE("batch norm can average over all batches, or keep no statistics") {
  nn::BatchNorm1d averaging(1, {.momentum = std::nullopt});
  averaging(tensor({{0.0}, {2.0}}));
  averaging(tensor({{4.0}, {8.0}}));
  CHECK_VALUES(cat({averaging.running_mean, averaging.running_var}), {3.5, 5});

  nn::BatchNorm1d stateless(1, {.affine = false, .track_running_stats = false});
  stateless.eval();
  CHECK(stateless.state_dict().empty());
  CHECK_VALUES(stateless(tensor({{0.0}, {200.0}})), {{-1}, {1}});
}

TEST_CASE("a Sequential that was moved from refuses to run, until it is filled again") {
  nn::Sequential inner{nn::ReLU()};
  nn::Sequential outer;
  outer.push_back(std::move(inner));
  CHECK_ERROR(inner(ones({1})), "moved from");  // NOLINT(bugprone-use-after-move)
  inner = nn::Sequential();
  CHECK_VALUES(inner(outer(ones({1}))), {1});
  static_assert(!std::is_constructible_v<nn::Sequential, nn::ReLU&, nn::ReLU>);
  CHECK(optim::Adam({variable({1})}, 0.5).lr() == 0.5);
  CHECK(optim::Adam({variable({1})}, {}).lr() == 1e-3);
}

namespace {

struct CountsAtItsEnd : nn::Module {
  size_t* count = nullptr;
  nn::Linear own{1, 1};
  TENON_FIELDS(own)

  ~CountsAtItsEnd() override { *count = state_dict().size(); }
};
struct LargerCounter : CountsAtItsEnd {
  std::vector<nn::Parameter> more = {nn::Parameter(ones({1}))};
  TENON_FIELDS(more)
};

}  // namespace

TEST_CASE("a base's destructor sees only the fields that still exist") {
  size_t count = 0;
  std::make_unique<LargerCounter>()->count = &count;
  CHECK(count == 2);
}

TEST_SUITE_END();

}  // namespace tenon::test
