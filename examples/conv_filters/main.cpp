// Reads and changes a convolution's filters in place, by raw pointer and by iterator. Tenon keeps no packed
// copy of them between calls, so the next forward pass uses the new values.
//
// Autograd cannot see such a write. Make it between steps, never between a forward pass and its backward.

#include <tenon/tenon.h>

#include "filter_elements.h"

using tenon::Tensor;

namespace {

constexpr int64_t kFilters = 4, kRows = 3, kColumns = 5, kChannels = 2;

// The convolution by its definition, as the sum of shifted channels.
Tensor convolve_by_hand(const Tensor& images, const Tensor& weight) {
  const int64_t height = images.size(2) - kRows + 1;
  const int64_t width = images.size(3) - kColumns + 1;
  Tensor result = tenon::zeros({images.size(0), kFilters, height, width});
  for (const auto [k, r, s, c, value] : FilterElements(weight)) {
    result.select(1, k).add_(images.select(1, c).narrow(1, r, height).narrow(2, s, width), value);
  }
  return result;
}

void expect_close(const Tensor& actual, const Tensor& expected, const char* claim) {
  TENON_CHECK(actual.allclose(expected, /*rtol*/ 1e-5, /*atol*/ 1e-5), "this does not hold: {}", claim);
  std::cout << "ok: " << claim << '\n';
}

}  // namespace

int main() try {
  const tenon::nn::Conv2d conv(kChannels, kFilters, {kRows, kColumns}, {.bias = false});
  const Tensor images = tenon::randn({2, kChannels, 8, 9});
  std::cout << "The weight has shape " << conv.weight.sizes() << " and strides " << conv.weight.strides()
            << ".\n";
  const Tensor before = conv(images);
  expect_close(before, convolve_by_hand(images, conv.weight),
               "the iterator reads the filters that the layer uses");

  auto* const raw = conv.weight.data_ptr<float>();
  for (const auto [k, r, s, c, value] : FilterElements(conv.weight)) {
    TENON_CHECK(&value == raw + ((k * kRows + r) * kColumns + s) * kChannels + c,
                "element ({}, {}, {}, {}) is not where KRSC puts it", k, r, s, c);
  }
  std::cout << "ok: element (k, r, s, c) is at ((k * R + r) * S + s) * C + c\n";

  // In KRSC, each filter is one run of memory.
  constexpr int64_t kFilterSize = kRows * kColumns * kChannels;
  for (int64_t i = 0; i < kFilterSize; ++i) raw[2 * kFilterSize + i] *= -3;
  expect_close(conv(images), before * tenon::tensor({1, 1, -3, 1}).view({-1, 1, 1}),
               "scaling filter 2 through the pointer scales output channel 2 alone");

  for (const auto [k, r, s, c, value] : FilterElements(conv.weight)) {
    value = r == 1 && c == k % kChannels ? static_cast<float>((s == 3) - (s == 1)) : 0;
  }
  const Tensor middle_rows = images.slice(2, 1, -1);
  const Tensor edges = middle_rows.slice(3, 3, -1) - middle_rows.slice(3, 1, -3);
  expect_close(conv(images), tenon::cat({edges, edges}, 1),
               "filters written through the iterator detect vertical edges");
  return 0;
} catch (const std::exception& error) {
  std::cerr << "conv_filters: " << error.what() << '\n';
  return 1;
}
