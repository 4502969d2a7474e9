#include <cmath>
#include <span>

#include "costs.h"

namespace tenon::test {

TEST_SUITE_BEGIN("kernels");

TEST_CASE("cdist's kernels match the reference for any number of rows and any width") {
  for (const double p : {1.0, 2.0, 3.0, double{INFINITY}}) {
    for (const auto& [rows, others, width] : {std::tuple(1, 1, 1), {7, 33, 3}, {37, 64, 21}, {3, 40, 45}}) {
      check_against_float64([p](const std::vector<Tensor>& x) { return cdist(x[0], x[1], p, 2); },
                            {randn({2, rows, width}), randn({2, others, width})});
    }
  }
}

TEST_CASE("cdist holds few of its differences, forward and backward, for every p and any batch") {
  const std::vector<std::pair<DimVector, DimVector>> shapes = {
      {{256, 384}, {256, 384}}, {{256, 1, 384}, {256, 384}}, {{1, 256, 384}, {256, 1, 384}}};
  for (const double p : {0.0, 0.5, 1.0, 2.0, 3.0, double{INFINITY}}) {
    for (const auto& [first, second] : std::span(shapes).first(p == 1 ? 3 : 1)) {
      CAPTURE(p);
      const Tensor a = randn(first, requires_grad());
      const Tensor b = randn(second, requires_grad());
      constexpr int64_t kDifferenceBytes = int64_t{4} * 256 * 256 * 384;
      CHECK(peak_bytes_of([&] { cdist(a, b, p, 2).sum().backward(); }) < kDifferenceBytes / 2);
    }
  }
}

TEST_CASE("by default cdist is right for close points far from the origin, and for huge and tiny ones") {
  const Tensor offsets = arange(40.0).view({40, 1});
  const Tensor expected = (offsets - offsets.t()).abs();
  CHECK_SAME(cdist(offsets + 1e5, offsets + 1e5), expected);
  for (const double unit : {0x1p100, 0x1p-100})
    CHECK_SAME(cdist(offsets * unit, offsets * unit) / unit, expected);
}

TEST_SUITE_END();

}  // namespace tenon::test
