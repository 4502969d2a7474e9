// Volumes, grid sampling, patches, and the less common kinds of pooling. An input has at most four
// dimensions, so each case splits the depth of a volume off its channels.

#include <tenon/grid_sample.h>
#include <tenon/spatial.h>
#include <tenon/volumes.h>

#include "case.h"

namespace tenon::bench {
namespace {

constexpr unsigned kDense = kFloats | kContiguousOnly;
// These have 4 and 32 channels.
constexpr Input kVolumes{{1, 16, 4, 4}, {2, 1024, 32, 32}};
constexpr Input kFilters{{4, 12, 3, 3}, {32, 96, 3, 3}, Values::Weights};
constexpr Input kDoublingFilters{{4, 4, 2, 2}, {32, 32, 2, 2}, Values::Weights};
constexpr Input kPhotos{{2, 3, 8, 8}, {8, 3, 256, 256}};
constexpr Input kPhotoGrid{{2, 8, 8, 2}, {8, 256, 256, 2}, Values::Unit};
constexpr Input kFeatureGrid{{2, 8, 8, 2}, {16, 32, 32, 2}, Values::Unit};

#define VOLUMES a.unflatten(1, {a.size(2), a.size(2)})
// The outer macro expands VOLUMES before BOTH turns the expression into text.
#define EXPANDED(...) BOTH(__VA_ARGS__)

constexpr Case kCases[] = {
    {"conv3d",
     kDense,
     {kVolumes, kFilters},
     EXPANDED(conv3d(VOLUMES, b.unflatten(1, {-1, 3}), b.sum({1, 2, 3}), 1, 1))},
    {"conv_transpose3d",
     kDense,
     {kVolumes, kDoublingFilters},
     EXPANDED(conv_transpose3d(VOLUMES, b.unflatten(1, {-1, 2}), b.sum({0, 2, 3}).view({-1, 2}).sum(1), 2))},
    {"max_pool3d", kDense, {kVolumes}, EXPANDED(max_pool3d(VOLUMES, 2))},
    {"avg_pool3d", kDense | kNoHalves, {kVolumes}, EXPANDED(avg_pool3d(VOLUMES, 2))},
    {"adaptive_avg_pool3d", kDense, {kVolumes}, EXPANDED(adaptive_avg_pool3d(VOLUMES, {3, 3, 3}))},
    {"interpolate_trilinear",
     kDense,
     {kVolumes},
     CPP(interpolate(VOLUMES, {.scale_factor = 2, .mode = "trilinear"})),
     "interpolate(a.unflatten(1, (a.size(2), -1)), scale_factor=2, mode='trilinear')"},
    {"max_pool2d_with_indices", kFloats, {kImages}, BOTH(max_pool2d_with_indices(a, 2))},
    {"adaptive_max_pool2d",
     kFloats,
     {kImages},
     CPP(adaptive_max_pool2d(a, {7, 7})),
     "adaptive_max_pool2d(a, (7, 7), True)"},
    {"lp_pool2d", kFloats, {kImages}, BOTH(lp_pool2d(a, 2, 2))},
    {"local_response_norm", kFloats | kNoHalves, {kImages}, BOTH(local_response_norm(a, 5))},
    {"channel_shuffle", kFloats, {kImages}, BOTH(channel_shuffle(a, 4))},
    {"im2col", kFloats, {kImages}, CPP(im2col(a, 3, 1, 1, 1)), "F.unfold(a, 3, 1, 1, 1)"},
    {"grid_sample", kFloats | kNoHalves, {kImages, kFeatureGrid}, BOTH(grid_sampler(a, b, 0, 0, false))},
    {"grid_sample_photos", kFloats | kNoHalves, {kPhotos, kPhotoGrid}, BOTH(grid_sampler(a, b, 0, 1, false))},
    {"affine_grid",
     kFloats | kNoHalves,
     {Input{{2, 2, 3}, {64, 2, 3}}},
     BOTH(affine_grid_generator(a, {a.size(0), 1, 2 * a.size(0), 2 * a.size(0)}, false))},
};

}  // namespace

std::span<const Case> spatial_cases() { return kCases; }

}  // namespace tenon::bench
