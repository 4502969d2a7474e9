#include "checks.h"
#include "ops/recurrent/ops.h"

namespace tenon::test {

TEST_SUITE_BEGIN("kernels");

TEST_CASE("recurrent steps match their reference across tasks and tails, in both directions") {
  for (const int64_t gates : {4, 3}) {
    for (const int64_t batch : {1, 37}) {
      INFO(gates, " gates, batch ", batch);
      std::vector<Tensor> inputs = {randn({5, batch, gates * 35}), randn({batch, 35}),
                                    randn({gates * 35, 35}) / 6, randn({gates * 35})};
      if (gates == 4) inputs.push_back(randn({batch, 35}));
      check_against_float64(
          [&](const std::vector<Tensor>& v) {
            const auto [outputs, c] =
                run_recurrent_steps(v[0], v[1], gates == 4 ? v[4] : Tensor(), v[2], v[3], batch > 1);
            return c.defined() ? outputs + c : outputs;
          },
          inputs);
    }
  }
}

TEST_CASE("recurrent steps give the same values whether or not they keep their gates") {
  const Tensor projected = randn({4, 3, 80});
  const Tensor h = randn({3, 20});
  const Tensor weight = randn({80, 20});
  const auto [kept_h, kept_c, gates] = op::recurrent_steps(projected, h, -h, weight, {}, false, true);
  const auto [outputs, c, none] = op::recurrent_steps(projected, h, -h, weight, {}, false, false);
  CHECK_SAME(outputs, kept_h);
  CHECK_SAME(c, kept_c);
  CHECK(!none.defined());
}

TEST_SUITE_END();

}  // namespace tenon::test
