// A product with a quantised weight multiplies integers if its input may be rounded. Otherwise it is an
// ordinary product, whose right side is decoded piece by piece as it is packed.

#include <deque>

#include "ops/toolkit/cpu/gemm/gemm.h"
#include "quantized_matrix.h"

namespace tenon::cpu {
namespace {

void multiply_floats(const Tensor& out, const Tensor& input, const Tensor& codes, const Tensor& scales,
                     IntArrayRef offsets, bool backward) {
  const Dtype factor = tile_kernels(input.dtype()).factor;
  const int64_t width = out.size(-1);
  std::deque<Decoder> decoders;
  std::vector<Product> products;
  for (int64_t e = 0; e + 1 < std::ssize(offsets); ++e) {
    if (offsets[e] == offsets[e + 1]) continue;
    decoders.emplace_back([=, matrix = QuantizedMatrix(codes, scales, e)](Span depths, Span columns) {
      return backward ? decode_part(matrix, depths, columns, factor)
                      : decode_part(matrix, columns, depths, factor).transposed();
    });
    products.push_back({.m = offsets[e + 1] - offsets[e],
                        .n = width,
                        .k = input.size(1),
                        .a = matrix_in(input).from(offsets[e]),
                        .b = MatrixRef{nullptr, factor, 0},
                        .c = elements<char>(out) + offsets[e] * width * out.element_size(),
                        .c_dtype = out.dtype(),
                        .decoder = &decoders.back()});
  }
  grouped_gemm(products);
}

void product_kernel(Tensor& out, const Tensor& input, const Tensor& codes, const Tensor& scales,
                    IntArrayRef offsets, int64_t /*width*/, bool backward, bool round_input) {
  if (out.numel() == 0) return;
  if (input.numel() == 0) return detail::fill_elements(out, 0);
  const Tensor rows = input.dim() == 2 ? input : input.reshape({-1, input.size(-1)});
  const std::array<int64_t, 2> all_rows = {0, rows.size(0)};
  if (offsets.empty()) offsets = all_rows;
  const Tensor words = aligned_words(codes);
  const Tensor factors = contiguous(scales, kBFloat16);
  round_input ? multiply_integers(out, rows, words, factors, offsets)
              : multiply_floats(out, rows, words, factors, offsets, backward);
}

}  // namespace

void add_quantized_product_kernel() {
  op::quantized_product.add_kernel(kCPU, kComputedInFloat32, product_kernel);
}

}  // namespace tenon::cpu
