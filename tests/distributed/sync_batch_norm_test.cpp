// Each rank also normalises the whole batch alone, and compares.

#include <numeric>

#include "ranks.h"

namespace tenon::test {
namespace {

// `rows` says how many of the batch's rows each rank gets.
void check_against_whole(const Tensor& batch, const std::vector<int64_t>& rows,
                         nn::SyncBatchNormOptions options, double tolerance) {
  const auto own = [&](const Tensor& whole) { return whole.split_with_sizes(rows)[world().rank()]; };
  nn::SyncBatchNorm shared(batch.size(1), options);
  options.process_group = Group();
  nn::SyncBatchNorm alone(batch.size(1), options);
  const Dtype dtype = batch.dtype() == kFloat64 ? kFloat64 : kFloat32;
  for (nn::SyncBatchNorm* norm : {&shared, &alone}) {
    norm->to(rank_device(), dtype);
    for (const Tensor& parameter : norm->parameters()) parameter.detach().copy_(arange(batch.size(1)) - 0.5);
  }
  const Tensor slope = randn(batch.sizes(), Generator(1)).to(rank_device(), batch.dtype());
  for (const double factor : {1.0, 2.0}) {
    const Tensor whole = (batch * factor).to(rank_device()).requires_grad_();
    const Tensor part = own(whole.detach()).clone().requires_grad_();
    const Tensor expected = alone(whole);
    const Tensor actual = shared(part);
    CHECK(actual.dtype() == batch.dtype());
    CHECK_CLOSE(actual, own(expected), tolerance);
    expected.backward(slope);
    actual.backward(own(slope));
    CHECK_CLOSE(part.grad(), own(whole.grad()), tolerance);
  }
  for (const auto& [name, parameter] : shared.named_parameters()) {
    world().all_reduce(parameter.grad());
    CHECK_CLOSE(parameter.grad(), alone.named_parameters().at(name).grad(), tolerance);
  }
  for (const auto& [name, values] : alone.state_dict())
    CHECK_CLOSE(shared.state_dict().at(name), values, tolerance);
}

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("SyncBatchNorm equals batch norm on the whole batch, with uneven, single and empty shares") {
  manual_seed(0);
  for (std::vector<int64_t> rows :
       {std::vector<int64_t>{4, 4, 4, 4}, {5, 1, 0, 2}, {0, 3, 1, 1}, {1, 1, 1, 1}}) {
    rows.resize(world().size(), 1);
    const int64_t all = std::accumulate(rows.begin(), rows.end(), int64_t{0});
    if (all < 2) continue;
    INFO("shares of ", to_string(rows));
    const Tensor images = randn({all, 3, 2, 5}, kFloat64) + arange(all).view({-1, 1, 1, 1});
    check_against_whole(randn({all, 3}, kFloat64), rows, {}, 1e-10);
    check_against_whole(images, rows, {.momentum = std::nullopt, .bias = false}, 1e-12);
    check_against_whole(images.flatten(2), rows, {.affine = false, .track_running_stats = false}, 1e-12);
    check_against_whole(images.to(kFloat32).contiguous(MemoryFormat::ChannelsLast), rows, {}, 1e-5);
    check_against_whole(images.to(kBFloat16), rows, {}, 1e-2);
    // A sum of squares in float32 would lose this spread altogether.
    check_against_whole(images.to(kFloat32) + 3000, rows, {}, 1e-3);
  }
}

TEST_CASE("SyncBatchNorm has batch norm's keys and results, and does not talk in evaluation") {
  nn::SyncBatchNorm shared(3);
  nn::BatchNorm1d plain(3);
  CHECK(shared.state_dict().keys() == plain.state_dict().keys());
  const Tensor batch = randn({9, 3}, Generator(0));
  CHECK_CLOSE(shared(world().part_of(batch)), world().part_of(plain(batch)), 1e-5);
  shared.eval();
  plain.eval();
  if (world().rank() == 0) CHECK_CLOSE(shared(batch), plain(batch), 1e-5);
  world().barrier();
}

TEST_CASE("SyncBatchNorm refuses one value on all ranks, and is not moved by a batch without rows") {
  nn::SyncBatchNorm norm(3);
  CHECK_ERROR(norm(world().part_of(ones({1, 3}))), "SyncBatchNorm: ", "more than one value");
  CHECK_ERROR(norm(ones({3})), "[N,C,...]");
  CHECK_ERROR(norm(ones({2, 4})), "4 channels");
  norm(ones({0, 3})).sum().backward();
  CHECK_SAME(norm.running_var, ones({3}));
  CHECK_SAME(norm.weight.grad(), zeros({3}));
  if (world().size() == 1) return;
  const Tensor loss = norm(randn({2, 3})).sum();
  CHECK_ERROR(autograd::grad({loss}, {norm.weight}, {}, true, true), "no second derivative");
}

TEST_CASE("with SyncBatchNorm, ranks train as one process does, also through a last batch that some miss") {
  const auto state_after_epoch = [](const Group& group) {
    manual_seed(0);
    nn::Sequential model{nn::Linear(2, 3, {.bias = false}), nn::SyncBatchNorm(3, {.process_group = group}),
                         nn::Tanh()};
    model.to(rank_device(), kFloat64);
    data::Loader loader({randn({11, 2}, kFloat64)}, {.batch_size = 8, .group = group});
    optim::SGD optimizer(model.parameters(), {.lr = 0.5});
    DataParallel parallel(model, {.group = group});
    for (const auto& batch : loader) {
      optimizer.zero_grad();
      parallel.backward(model(batch[0].to(rank_device())).exp().mean() * loader.weight());
      optimizer.step();
    }
    return model.state_dict();
  };
  const StateDict shared = state_after_epoch(world());
  for (const auto& [name, values] : state_after_epoch({})) CHECK_CLOSE(shared.at(name), values, 1e-12);
}

TEST_SUITE_END();

}  // namespace tenon::test
