// Factories, random numbers, conversions, views and copies.

#include <tenon/copies.h>
#include <tenon/factories.h>
#include <tenon/layers.h>
#include <tenon/random.h>
#include <tenon/resize.h>

#include "case.h"

namespace tenon::bench {
namespace {

// A factory takes only its size and dtype from its input.
constexpr unsigned kFactory = kForwardOnly | kContiguousOnly;
constexpr unsigned kView = kNumbers | kSmallOnly;

constexpr Case kCases[] = {
    {"zeros", kNumbers | kFactory, {kMatrix}, BOTH(zeros_like(a))},
    {"fill", kNumbers | kForwardOnly, {kMatrix.laid(Strides::Spaced)}, BOTH(a.fill_(3))},
    {"arange",
     kNumbers | kFactory,
     {kVector},
     CPP(arange(a.numel(), a.options())),
     "arange(a.numel(), dtype=a.dtype, device=a.device)"},
    {"linspace",
     kFloats | kFactory,
     {kVector},
     CPP(linspace(0, 1, a.numel(), a.options())),
     "linspace(0, 1, a.numel(), dtype=a.dtype, device=a.device)"},
    {"eye",
     kNumbers | kFactory,
     {kRow},
     CPP(eye(a.numel(), a.options())),
     "eye(a.numel(), dtype=a.dtype, device=a.device)"},
    {"rand", kFloats | kFactory | kRandom, {kMatrix}, BOTH(rand_like(a))},
    {"randn", kFloats | kFactory | kRandom, {kMatrix}, BOTH(randn_like(a))},
    {"randint", kIntegers | kFactory | kRandom, {kMatrix}, BOTH(randint_like(a, 100))},
    {"randperm",
     kIntegers | kFactory | kAnyOrder,
     {kVector},
     CPP(randperm(a.numel(), a.device())),
     "randperm(a.numel(), device=a.device)"},
    {"exponential", kFloats | kFactory | kRandom, {kMatrix}, BOTH(a.exponential_())},
    {"bernoulli", kFloats | kForwardOnly | kRandom, {kUnit}, BOTH(a.bernoulli())},
    {"multinomial", kFloats | kRandom, {kUnit}, BOTH(a.multinomial(4))},
    {"dropout", kFloats | kRandom, {kPositive}, BOTH(dropout(a, 0.1, true))},

    {"to_float32", kNumbers | kBools, {kMatrix}, BOTH(a.to(kFloat32, false, true))},
    {"to_float64", kNumbers, {kMatrix}, BOTH(a.to(kFloat64, false, true))},
    {"to_bfloat16", kNumbers, {kMatrix}, BOTH(a.to(kBFloat16, false, true))},
    {"to_float16", kNumbers, {kMatrix}, BOTH(a.to(kFloat16, false, true))},
    {"to_int64", kNumbers | kBools, {kMatrix}, BOTH(a.to(kInt64, false, true))},
    {"to_uint8", kNumbers, {kPositive}, BOTH(a.to(kUInt8, false, true))},
    {"to_bool", kNumbers, {kMatrix}, BOTH(a.to(kBool))},

    {"view", kView | kContiguousOnly, {kMatrix}, BOTH(a.view({4, -1}))},
    {"permute", kView, {kCube}, BOTH(a.permute({2, 0, 1}))},
    {"expand", kView, {kColumn}, BOTH(a.expand({8, 16}))},
    {"select", kView, {kMatrix}, BOTH(a.select(0, 1))},
    {"slice", kView, {kMatrix}, CPP(a.slice(1, 2, 10)), "a[:, 2:10]"},
    {"split", kView, {kMatrix}, BOTH(a.split_with_sizes({4, 12}, 1)[1])},
    {"diagonal", kView, {kMatrix}, BOTH(a.diagonal())},
    {"unfold", kView, {kMatrix}, BOTH(a.unfold(1, 4, 2))},
    {"as_strided", kView | kContiguousOnly, {kMatrix}, BOTH(a.as_strided({4, 4}, {8, 2}))},

    {"clone", kNumbers | kBools, {kMatrix.laid(Strides::Spaced)}, BOTH(a.clone())},
    {"copy", kNumbers | kBools | kForwardOnly, {kMatrix, kMatrix}, BOTH(a.copy_(b))},
    {"permute_copy", kNumbers, {kCube}, BOTH(a.permute({1, 0, 2}).contiguous())},
    {"to_channels_last",
     kFloats | kContiguousOnly,
     {kImages},
     CPP(a.contiguous(MemoryFormat::ChannelsLast)),
     "a.contiguous(memory_format=channels_last)"},
    {"expand_copy", kNumbers, {kColumn}, BOTH(a.expand({-1, a.size(0)}).contiguous())},
    {"narrow_copy", kNumbers, {kMatrix}, BOTH(a.narrow(1, 2, a.size(1) - 4).contiguous())},
    {"unfold_copy", kNumbers, {kMatrix}, BOTH(a.unfold(1, 4, 2).contiguous())},
    {"cat", kNumbers, {kMatrix, kMatrix}, BOTH(cat({a, b}))},
    {"cat_last_axis", kNumbers, {kMatrix, kMatrix}, BOTH(cat({a, b}, 1))},
    {"stack_last_axis", kNumbers, {kMatrix, kMatrix}, BOTH(stack({a, b}, 2))},
    {"repeat", kNumbers, {kMatrix}, BOTH(a.repeat({1, 2}))},
    {"repeat_interleave", kNumbers, {kMatrix}, BOTH(a.repeat_interleave(2, 0))},
    {"repeat_interleave_last_axis", kNumbers, {kMatrix}, BOTH(a.repeat_interleave(2, 1))},
    {"repeat_interleave_counts",
     kNumbers,
     {kMatrix, Input{{8}, {1024}}.below(4, 4)},
     BOTH(a.repeat_interleave(b, 0))},
    {"flip", kNumbers, {kMatrix}, BOTH(a.flip({0}))},
    {"flip_last_axis", kNumbers, {kMatrix}, BOTH(a.flip({1}))},
    {"roll", kNumbers, {kMatrix}, BOTH(a.roll({3}, {1}))},
    {"tril", kNumbers | kBools, {kMatrix}, BOTH(a.tril())},
    {"triu", kNumbers, {kCube}, BOTH(a.triu(1))},
    {"pixel_shuffle", kFloats, {kImages}, BOTH(pixel_shuffle(a, 2))},
    {"pixel_unshuffle", kFloats, {kImages}, BOTH(pixel_unshuffle(a, 2))},
    {"pad", kNumbers, {kImages}, BOTH(pad(a, {1, 1, 1, 1}))},
    {"pad_reflect", kFloats, {kImages}, BOTH(pad(a, {2, 2, 2, 2}, "reflect"))},
    {"pad_replicate", kFloats, {kImages}, BOTH(pad(a, {2, 2, 2, 2}, "replicate"))},
    {"pad_circular", kFloats, {kImages}, BOTH(pad(a, {2, 2, 2, 2}, "circular"))},
};

}  // namespace

std::span<const Case> copy_cases() { return kCases; }

}  // namespace tenon::bench
