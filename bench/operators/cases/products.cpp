// Matrix products, attention and convolution.

#include <tenon/attention.h>
#include <tenon/fused_layers.h>
#include <tenon/layers.h>
#include <tenon/products.h>
#include <tenon/quantized.h>
#include <tenon/shorthands.h>

#include "case.h"

namespace tenon::bench {
namespace {

constexpr Input weights(Shape small, Shape large) { return {small, large, Values::Weights}; }

constexpr unsigned kProduct = kFloats | kComputeBound;
constexpr Input kSquare{{16, 16}, {1024, 1024}};
constexpr Input kTokens{{8, 16}, {1024, 512}};
constexpr Input kWeights = weights({16, 16}, {1024, 512});
constexpr Input kBatch{{4, 8, 8}, {64, 128, 128}};
// In float32 these weights take 64 MiB, so that they come from memory, as a language model's do.
constexpr Input kWideWeights = weights({64, 64}, {4096, 4096});
constexpr Input kOneRow{{1, 64}, {1, 4096}};
constexpr unsigned kStreaming = kFloats | kReadsWeights | kForwardOnly | kContiguousOnly;
constexpr Input kHeads = Input{{1, 2, 8, 16}, {4, 8, 256, 64}}.laid(Strides::Heads);
constexpr Input kCache = Input{{1, 2, 32, 16}, {1, 8, 2048, 64}}.laid(Strides::Heads);
constexpr Input kFilters = weights({8, 8, 3, 3}, {64, 64, 3, 3});

Call linear_in_int8(Inputs& inputs) {
  return [weight = quantize_weight(inputs[1], Quantization::Int8)](const Inputs& given) -> Outputs {
    return quantized_linear(given[0], weight, /*round_input*/ false);
  };
}

constexpr Case kCases[] = {
    {"mm", kProduct, {kSquare, kSquare}, BOTH(a.mm(b))},
    {"mm_integers",
     kIntegers | kComputeBound,
     {Input{{16, 16}, {256, 256}}, {{16, 16}, {256, 256}}},
     BOTH(a.mm(b))},
    {"mm_long_inner", kProduct, {Input{{4, 64}, {64, 16'384}}, {{64, 4}, {16'384, 64}}}, BOTH(a.mm(b))},
    {"mm_one_row", kStreaming, {kOneRow, kWideWeights}, BOTH(a.mm(b))},
    {"addmm", kProduct, {kTokens, weights({16, 16}, {512, 1024}), kRow}, BOTH(c.addmm(a, b))},
    {"bmm", kProduct, {kBatch, kBatch}, BOTH(a.bmm(b))},
    {"bmm_tiny_matrices",
     kNumbers,
     {Input{{8, 4, 4}, {65'536, 4, 4}}, {{8, 4, 4}, {65'536, 4, 4}}},
     BOTH(a.bmm(b))},
    {"baddbmm", kProduct, {kBatch, kBatch, kBatch}, BOTH(c.baddbmm(a, b))},
    {"matmul_broadcast", kProduct, {kBatch, {{8, 8}, {128, 128}}}, BOTH(a.matmul(b))},
    {"linear", kProduct, {kTokens, kWeights, kRow}, BOTH(linear(a, b, c))},
    {"linear_one_row", kStreaming, {kOneRow, kWideWeights}, BOTH(linear(a, b))},
    {"linear_eight_rows", kStreaming, {Input{{8, 64}, {8, 4096}}, kWideWeights}, BOTH(linear(a, b))},
    {"linear_gelu",
     kProduct,
     {kTokens, kWeights, kRow},
     CPP(linear_activation(a, b, c, Activation::GELU)),
     "gelu(linear(a, b, c))"},
    {"quantize_and_dequantize",
     kFloats | kForwardOnly,
     {kMatrix},
     CPP(dequantize(quantize_weight(a, Quantization::Int8), a.dtype())),
     "from_int8(*to_int8(a), a)"},
    {"quantized_linear",
     kProduct,
     {kTokens, kWeights.constant()},
     {.prepare = linear_in_int8},
     "linear_in_int8(a, b)"},
    {"mv", kNumbers, {kMatrix, kRow}, BOTH(a.mv(b))},
    {"dot", kNumbers, {kVector, kVector}, BOTH(a.dot(b))},
    {"outer", kNumbers, {kRow, kRow}, BOTH(a.outer(b))},
    {"cross", kNumbers, {kShortRows, kShortRows}, BOTH(a.cross(b, 1))},
    {"kron", kNumbers | kContiguousOnly, {Input{{4, 4}, {32, 32}}, {{4, 4}, {32, 32}}}, BOTH(a.kron(b))},
    {"einsum_row_dots", kNumbers, {kMatrix, kMatrix}, BOTH(einsum("ij,ij->i", {a, b}))},
    {"einsum_scores", kProduct, {kHeads, kHeads}, BOTH(einsum("bhqd,bhkd->bhqk", {a, b}))},

    {"attention", kProduct, {kHeads, kHeads, kHeads}, BOTH(scaled_dot_product_attention(a, b, c))},
    {"attention_causal",
     kFloats,
     {kHeads, kHeads, kHeads},
     CPP(scaled_dot_product_attention(a, b, c, {}, 0, true)),
     "scaled_dot_product_attention(a, b, c, is_causal=True)"},
    {"attention_masked",
     kFloats,
     {kHeads, kHeads, kHeads, Input{{8, 8}, {256, 256}}.constant()},
     BOTH(scaled_dot_product_attention(a, b, c, d))},
    {"attention_one_query",
     kFloats | kForwardOnly,
     {Input{{1, 4, 1, 16}, {1, 32, 1, 64}}.laid(Strides::Heads), kCache, kCache},
     CPP(scaled_dot_product_attention(a, b, c, {}, 0, false, {}, true)),
     "scaled_dot_product_attention(a, b, c, enable_gqa=True)"},
    {"rotary_embedding",
     kFloats,
     {Input{{1, 2, 8, 16}, {8, 8, 256, 64}}.laid(Strides::Heads)},
     BOTH(rotary_embedding(a))},
    {"rotate_pairs", kFloats, {kHeads, Input{{8, 16}, {256, 64}}.constant()}, BOTH(rotate_pairs(a, b))},

    {"conv2d_3x3", kProduct, {kImages, kFilters, kChannels}, BOTH(conv2d(a, b, c, 1, 1))},
    {"conv2d_1x1", kProduct, {kImages, weights({8, 8, 1, 1}, {128, 64, 1, 1})}, BOTH(conv2d(a, b))},
    {"conv2d_stride_2", kProduct, {kImages, kFilters, kChannels}, BOTH(conv2d(a, b, c, 2, 1))},
    {"conv2d_dilated", kProduct, {kImages, kFilters, kChannels}, BOTH(conv2d(a, b, c, 1, 2, 2))},
    {"conv2d_grouped",
     kProduct,
     {kImages, weights({8, 2, 3, 3}, {64, 16, 3, 3}), kChannels},
     BOTH(conv2d(a, b, c, 1, 1, 1, 4))},
    {"conv2d_depthwise",
     kProduct,
     {kImages, weights({8, 1, 3, 3}, {64, 1, 3, 3}), kChannels},
     BOTH(conv2d(a, b, c, 1, 1, 1, a.size(1)))},
    {"conv2d_stem",
     kProduct,
     {Input{{1, 3, 16, 16}, {4, 3, 160, 160}}.constant(), weights({8, 3, 7, 7}, {64, 3, 7, 7}), kChannels},
     BOTH(conv2d(a, b, c, 2, 3))},
    {"conv1d",
     kProduct,
     {Input{{2, 8, 16}, {16, 64, 1024}}, weights({8, 8, 3}, {64, 64, 3}), kChannels},
     BOTH(conv1d(a, b, c, 1, 1))},
    {"conv_transpose2d",
     kProduct,
     {kImages, weights({8, 4, 4, 4}, {64, 16, 4, 4})},
     BOTH(conv_transpose2d(a, b, {}, 2, 1))},
    {"conv2d_relu",
     kProduct,
     {kImages, kFilters, kChannels},
     CPP(conv2d_relu(a, b, c, 1, 1)),
     "conv2d(a, b, c, 1, 1).relu_()"},
    {"conv2d_batch_norm",
     kProduct,
     {kImages, kFilters, kChannels, kChannels},
     CPP(conv2d_batch_norm(a, b, {}, {}, {}, {.weight = c, .bias = d, .training = true}, 1, 1)),
     "F.batch_norm(conv2d(a, b, None, 1, 1), None, None, c, d, True)"},
    {"conv2d_batch_norm_relu_pool",
     kProduct,
     {kImages, kFilters, kChannels, kChannels},
     CPP(conv2d_batch_norm_relu_pool(a, b, {}, {}, {}, {.weight = c, .bias = d, .training = true}, 1, 1)),
     "max_pool2d(F.batch_norm(conv2d(a, b, None, 1, 1), None, None, c, d, True).relu_(), 2)"},
    {"conv2d_batch_norm_relu_pool_eval",
     kProduct | kForwardOnly,
     {kImages, kFilters, kChannels, kChannels, kStatistics, kStatistics},
     CPP(conv2d_batch_norm_relu_pool(a, b, {}, e, f, {.weight = c, .bias = d}, 1, 1)),
     "max_pool2d(F.batch_norm(conv2d(a, b, None, 1, 1), e, f, c, d).relu_(), 2)"},
};

}  // namespace

std::span<const Case> product_cases() { return kCases; }

}  // namespace tenon::bench
