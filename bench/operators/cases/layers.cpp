// Normalisation, pooling and interpolation.

#include <tenon/layers.h>
#include <tenon/norms.h>
#include <tenon/resize.h>

#include "case.h"

namespace tenon::bench {
namespace {

constexpr Input kSequences{{2, 8, 16}, {16, 64, 1024}};

constexpr Case kCases[] = {
    {"layer_norm", kFloats, {kMatrix, kRow, kRow}, BOTH(layer_norm(a, {a.size(1)}, b, c))},
    {"rms_norm", kFloats, {kMatrix, kRow}, BOTH(rms_norm(a, {a.size(1)}, b, 1e-6))},
    {"group_norm", kFloats, {kImages, kChannels, kChannels}, BOTH(group_norm(a, 4, b, c))},
    {"instance_norm",
     kFloats,
     {kImages, kChannels, kChannels},
     CPP(instance_norm(a, {.weight = b, .bias = c})),
     "F.instance_norm(a, weight=b, bias=c)"},
    {"batch_norm",
     kFloats,
     {kImages, kChannels, kChannels, kStatistics, kStatistics},
     CPP(batch_norm(a, d, e, {.weight = b, .bias = c, .training = true})),
     "F.batch_norm(a, d, e, b, c, True)"},
    {"batch_norm_eval",
     kFloats,
     {kImages, kChannels, kChannels, kStatistics, kStatistics},
     CPP(batch_norm(a, d, e, {.weight = b, .bias = c})),
     "F.batch_norm(a, d, e, b, c)"},
    {"batch_norm_features",
     kFloats,
     {kMatrix, kRow, kRow},
     CPP(batch_norm(a, {}, {}, {.weight = b, .bias = c, .training = true})),
     "F.batch_norm(a, None, None, b, c, True)"},

    {"max_pool2d", kFloats, {kImages}, BOTH(max_pool2d(a, 2))},
    {"max_pool2d_overlapping", kFloats, {kImages}, BOTH(max_pool2d(a, 3, 2, 1))},
    {"max_pool1d", kFloats, {kSequences}, BOTH(max_pool1d(a, 2))},
    {"avg_pool2d", kFloats, {kImages}, BOTH(avg_pool2d(a, 2))},
    {"avg_pool2d_overlapping", kFloats, {kImages}, BOTH(avg_pool2d(a, 3, 1, 1))},
    {"avg_pool1d", kFloats, {kSequences}, BOTH(avg_pool1d(a, 2))},
    {"adaptive_avg_pool2d", kFloats, {kImages}, BOTH(adaptive_avg_pool2d(a, {7, 7}))},
    {"adaptive_avg_pool2d_global", kFloats, {kImages}, BOTH(adaptive_avg_pool2d(a, {1, 1}))},
    {"interpolate_nearest",
     kFloats,
     {kImages},
     CPP(interpolate(a, {.scale_factor = 2})),
     "interpolate(a, scale_factor=2)"},
    {"interpolate_bilinear",
     kFloats,
     {kImages},
     CPP(interpolate(a, {.scale_factor = 2, .mode = "bilinear"})),
     "interpolate(a, scale_factor=2, mode='bilinear')"},
    {"interpolate_bicubic",
     kFloats,
     {kImages},
     CPP(interpolate(a, {.scale_factor = 0.75, .mode = "bicubic"})),
     "interpolate(a, scale_factor=0.75, mode='bicubic')"},
};

}  // namespace

std::span<const Case> layer_cases() { return kCases; }

}  // namespace tenon::bench
