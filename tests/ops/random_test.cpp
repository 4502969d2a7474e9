// The CPU's random kernels, against the plain generator that the GPU's kernels call.

#include "builtins.h"
#include "checks.h"
#include "philox.h"

namespace tenon::test {

TEST_SUITE_BEGIN("kernels");

TEST_CASE("each element gets its own words of the stream, also where the counter carries") {
  constexpr int64_t kCount = 5003;
  constexpr int64_t kRange = 1'000'003;
  for (const uint64_t offset : {uint64_t{0}, (uint64_t{1} << 32) - 37, (uint64_t{7} << 60) + 5}) {
    const RandomStream stream{.key = 0xF123'4567'89AB'CDEF, .offset = offset};
    std::vector<float> floats;
    std::vector<double> doubles;
    std::vector<int64_t> integers;
    for (int64_t i = 0; i < kCount; ++i) {
      floats.push_back(static_cast<float>(detail::philox(stream, i / 4)[i % 4] >> 8) * 0x1p-24F);
      doubles.push_back(static_cast<double>(detail::random_bits(stream, i) >> 11) * 0x1p-53);
      integers.push_back(static_cast<int64_t>(detail::random_bits(stream, i) % kRange));
    }
    on_each_simd_target([&] {
      CHECK_SAME(op::uniform(empty({kCount}), 0, 1, stream), tensor(floats));
      CHECK_SAME(op::uniform(empty({kCount}, kFloat64), 0, 1, stream), tensor(doubles, kFloat64));
      CHECK_SAME(op::random_integers(empty({kCount}, kInt64), 0, kRange, stream), tensor(integers));
      CHECK_SAME(op::dropout(ones({kCount}), 0.5, stream), (tensor(floats) >= 0.5) * 2.0F);
    });
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
