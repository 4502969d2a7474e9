// Causal multi-head attention, spelled out with views and products, beside the fused operator. It checks
// that both give the same values and gradients, and measures the time and the memory of each.

#include <tenon/tenon.h>

#include <chrono>
#include <cmath>
#include <cstdio>

using tenon::Tensor;

namespace {

constexpr int64_t kBatch = 2;
constexpr int64_t kLength = 384;
constexpr int64_t kHeads = 4;
constexpr int64_t kHeadWidth = 32;
constexpr int64_t kWidth = kHeads * kHeadWidth;

// Each takes a query, a key and a value [batch, heads, length, head width].
Tensor spelled_out(const Tensor& query, const Tensor& key, const Tensor& value) {
  const Tensor scores = query.matmul(key.transpose(-2, -1)) / std::sqrt(kHeadWidth);
  const Tensor future = tenon::ones({kLength, kLength}, tenon::kBool).triu(1);
  return scores.masked_fill(future, -INFINITY).softmax(-1).matmul(value);
}

Tensor fused(const Tensor& query, const Tensor& key, const Tensor& value) {
  return tenon::scaled_dot_product_attention(query, key, value, {}, /*dropout_p*/ 0, /*is_causal*/ true);
}

struct Outcome {
  Tensor output;
  Tensor gradient;
  double milliseconds;
  double peak_mib;
};

// `projected` is [batch, length, 3 * width], as one Linear makes it. Taking it apart into heads copies
// nothing.
Outcome forward_and_backward(decltype(fused) attention, const Tensor& projected, const Tensor& upstream) {
  tenon::reset_peak_memory_stats();
  const int64_t bytes_before = tenon::memory_stats().live_bytes;
  const auto start = std::chrono::steady_clock::now();

  const auto heads =
      projected.view({kBatch, kLength, 3, kHeads, kHeadWidth}).permute({2, 0, 3, 1, 4}).unbind(0);
  const Tensor output =
      attention(heads[0], heads[1], heads[2]).transpose(1, 2).reshape({kBatch, kLength, kWidth});
  const Tensor gradient = tenon::autograd::grad({output}, {projected}, {upstream})[0];

  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  const auto peak_bytes = static_cast<double>(tenon::memory_stats().peak_bytes - bytes_before);
  return {output.detach(), gradient, time.count(), peak_bytes / (1 << 20)};
}

}  // namespace

int main() try {
  const Tensor projected = tenon::randn({kBatch, kLength, 3 * kWidth}, tenon::requires_grad());
  const Tensor upstream = tenon::randn({kBatch, kLength, kWidth});
  const auto measured = [&](const char* name, decltype(fused) attention) {
    forward_and_backward(attention, projected, upstream);  // the first call pays for fresh memory
    Outcome outcome = forward_and_backward(attention, projected, upstream);
    std::printf("  %-14s%8.2f ms%8.1f MiB\n", name, outcome.milliseconds, outcome.peak_mib);
    return outcome;
  };
  std::printf("Causal attention over heads %s, forward and backward:\n",
              tenon::to_string(tenon::IntArrayRef{kBatch, kHeads, kLength, kHeadWidth}).c_str());
  const Outcome expected = measured("spelled out", spelled_out);
  const Outcome actual = measured("fused", fused);

  TENON_CHECK(tenon::allclose(actual.output, expected.output, 1e-5, 1e-5), "the outputs differ");
  TENON_CHECK(tenon::allclose(actual.gradient, expected.gradient, 1e-5, 1e-5), "the gradients differ");
  // A thread that had no task in the first call takes its working memory in the second.
  const double allowance_mib = 0.5 * tenon::get_num_threads();
  TENON_CHECK(actual.peak_mib < expected.peak_mib / 2 + allowance_mib, "the fused operator saved no memory");
  std::puts("The values and the gradients agree.");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
