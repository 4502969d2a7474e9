// A graph network widens a point's view by keeping only every few of its neighbours. This picks them three
// ways, checks that all agree, and times each.

#include <tenon/tenon.h>

#include <chrono>
#include <cstdio>

using tenon::Tensor;

namespace {

constexpr int64_t kNeighbours = 5;
constexpr int64_t kDilation = 3;

// `candidates` is [batch, heads, points, candidates]. Point r keeps the first that share its residue.
Tensor by_loops(const Tensor& candidates) {
  Tensor kept =
      candidates.new_zeros({candidates.size(0), candidates.size(1), candidates.size(2), kNeighbours});
  const auto from = candidates.accessor<int64_t, 4>();
  const auto to = kept.accessor<int64_t, 4>();
  for (int64_t b = 0; b < from.size(0); ++b) {
    for (int64_t h = 0; h < from.size(1); ++h) {
      for (int64_t r = 0; r < from.size(2); ++r) {
        int64_t count = 0;
        for (int64_t i = 0; i < from.size(3) && count < kNeighbours; ++i) {
          if (from[b][h][r][i] % kDilation == r % kDilation) to[b][h][r][count++] = from[b][h][r][i];
        }
      }
    }
  }
  return kept;
}

// Each match goes to the slot of its rank, and everything else to a spare slot that is then cut off.
Tensor by_operators(const Tensor& candidates) {
  const Tensor matches = candidates % kDilation == tenon::arange(candidates.size(2)).unsqueeze(1) % kDilation;
  const Tensor slots = tenon::where(matches, matches.cumsum(-1) - 1, kNeighbours).clamp_max(kNeighbours);
  const Tensor kept =
      candidates.new_zeros({candidates.size(0), candidates.size(1), candidates.size(2), kNeighbours + 1});
  return kept.scatter_(-1, slots, candidates).narrow(-1, 0, kNeighbours);
}

Tensor fused(const Tensor& candidates) {
  return tenon::dilated_select(candidates, kNeighbours, kDilation, 0);
}

// The first call pays for fresh memory, so the second is timed.
template <class Function>
Tensor timed(const char* name, const Function& function, const Tensor& input) {
  function(input);
  const auto start = std::chrono::steady_clock::now();
  Tensor result = function(input);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  std::printf("  %-20s%9.2f ms\n", name, time.count());
  return result;
}

}  // namespace

int main() try {
  const Tensor candidates = tenon::randint(30, {64, 12, 198, 100});
  std::printf("5 of the candidates %s, at dilation 3:\n", to_string(candidates.sizes()).c_str());
  const Tensor expected = timed("loops", by_loops, candidates);
  TENON_CHECK(timed("composed operators", by_operators, candidates).equal(expected),
              "the operators differ from the loops");
  TENON_CHECK(timed("dilated_select", fused, candidates).equal(expected),
              "dilated_select differs from the loops");

  // Whole coordinates make every distance exact, so both ways break ties alike.
  const Tensor points = tenon::randint(1000, {4, 1024, 3}, tenon::kFloat32);
  std::printf("The same rule from the points %s themselves:\n", to_string(points.sizes()).c_str());
  const auto by_sorting = [](const Tensor& p) {
    return fused((p.unsqueeze(2) - p.unsqueeze(1)).square().sum(-1).argsort(-1));
  };
  const auto by_search = [](const Tensor& p) {
    return tenon::dilated_knn(p, kNeighbours, kDilation, tenon::DilationRule::Residue);
  };
  const Tensor sorted = timed("all distances", by_sorting, points);
  TENON_CHECK(timed("dilated_knn", by_search, points).equal(sorted), "dilated_knn differs from sorting");
  std::puts("The results are equal.");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
