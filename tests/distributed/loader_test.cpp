#include "ranks.h"

namespace tenon::test {

TEST_SUITE_BEGIN("ranks");

TEST_CASE("a last batch of any size leaves no rank a single row, and each row counts once") {
  const int64_t batch_size = int64_t{2} * world().size();
  for (int64_t last = 2; last < batch_size; ++last) {
    const Tensor rows = eye(batch_size + last, kFloat64);
    data::Loader loader({rows}, {.batch_size = batch_size, .group = world()});
    nn::BatchNorm1d norm(batch_size + last);
    norm.to(kFloat64);
    int64_t step = 0;
    for (const auto& batch : loader) {
      norm(batch[0]);
      const Tensor mean = batch[0].mean(0) * loader.weight();
      world().all_reduce(mean, ReduceOp::Mean);
      CHECK_CLOSE(mean, rows.split(batch_size)[step++].mean(0), 1e-14);
    }
    CHECK(step == 2);
  }
}

TEST_CASE("batches of one row for each rank stay so") {
  data::Loader loader({arange(world().size())}, {.batch_size = world().size(), .group = world()});
  CHECK_SAME((*loader.begin())[0], tensor({world().rank()}));
}

TEST_CASE("a loop inside a loop leaves the weight of the outer batch alone") {
  const int64_t batch_size = int64_t{4} * world().size();
  data::Loader loader({arange(batch_size + 1)}, {.batch_size = batch_size, .group = world()});
  const std::vector<double> expected = {1, world().rank() == 0 ? world().size() : 0.0};
  std::vector<double> outer;
  for ([[maybe_unused]] const auto& batch : loader) {
    std::vector<double> inner;
    for ([[maybe_unused]] const auto& whole_pass : loader) inner.push_back(loader.weight());
    CHECK(inner == expected);
    for ([[maybe_unused]] const auto& first_only : loader) break;
    outer.push_back(loader.weight());
  }
  CHECK(outer == expected);
}

TEST_CASE("each rank's collation draws numbers of its own") {
  data::Loader loader(std::vector<int>(world().size()),
                      [](const auto& /*items*/) { return std::vector{rand({}, kFloat64)}; },
                      {.batch_size = world().size(), .group = world()});
  CHECK(unique(world().all_gather((*loader.begin())[0])).numel() == world().size());
}

TEST_SUITE_END();

}  // namespace tenon::test
