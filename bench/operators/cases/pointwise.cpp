// Elementwise functions, broadcasts and elementwise losses.

#include <tenon/activations.h>
#include <tenon/fused_layers.h>
#include <tenon/losses.h>
#include <tenon/pointwise.h>

#include "case.h"

namespace tenon::bench {
namespace {

// A transposed input alone is as dense as a contiguous one, so functions of one tensor get gaps.
constexpr Input kAlone = kMatrix.laid(Strides::Spaced);
constexpr Input kAlonePositive = kAlone.of(Values::Positive);
constexpr Input kAloneUnit = kAlone.of(Values::Unit);

constexpr Case kCases[] = {
    {"neg", kNumbers, {kAlone}, BOTH(a.neg())},
    {"abs", kNumbers, {kAlone}, BOTH(a.abs())},
    {"sign", kNumbers, {kAlone}, BOTH(a.sign())},
    {"relu", kNumbers, {kAlone}, BOTH(a.relu())},
    {"square", kNumbers, {kAlone}, BOTH(a.square())},
    {"exp", kFloats, {kAlone}, BOTH(a.exp())},
    {"exp2", kFloats, {kAlone}, BOTH(a.exp2())},
    {"expm1", kFloats, {kAlone}, BOTH(a.expm1())},
    {"sin", kFloats, {kAlone}, BOTH(a.sin())},
    {"cos", kFloats, {kAlone}, BOTH(a.cos())},
    {"tan", kFloats, {kAlone}, BOTH(a.tan())},
    {"atan", kFloats, {kAlone}, BOTH(a.atan())},
    {"sinh", kFloats, {kAlone}, BOTH(a.sinh())},
    {"cosh", kFloats, {kAlone}, BOTH(a.cosh())},
    {"tanh", kFloats, {kAlone}, BOTH(a.tanh())},
    {"asinh", kFloats, {kAlone}, BOTH(a.asinh())},
    {"erf", kFloats, {kAlone}, BOTH(a.erf())},
    {"floor", kFloats, {kAlone}, BOTH(a.floor())},
    {"ceil", kFloats, {kAlone}, BOTH(a.ceil())},
    {"round", kFloats, {kAlone}, BOTH(a.round())},
    {"trunc", kFloats, {kAlone}, BOTH(a.trunc())},
    {"frac", kFloats, {kAlone}, BOTH(a.frac())},
    {"sigmoid", kFloats, {kAlone}, BOTH(a.sigmoid())},
    {"nan_to_num", kFloats, {kAlone}, BOTH(a.nan_to_num())},
    {"isnan", kFloats, {kAlone}, BOTH(a.isnan())},
    {"isinf", kFloats, {kAlone}, BOTH(a.isinf())},
    {"isfinite", kFloats, {kAlone}, BOTH(a.isfinite())},
    {"deg2rad", kFloats, {kAlone}, BOTH(a.deg2rad())},
    {"log", kFloats, {kAlonePositive}, BOTH(a.log())},
    {"log1p", kFloats, {kAlonePositive}, BOTH(a.log1p())},
    {"log2", kFloats, {kAlonePositive}, BOTH(a.log2())},
    {"log10", kFloats, {kAlonePositive}, BOTH(a.log10())},
    {"sqrt", kFloats, {kAlonePositive}, BOTH(a.sqrt())},
    {"rsqrt", kFloats, {kAlonePositive}, BOTH(a.rsqrt())},
    {"reciprocal", kFloats, {kAlonePositive}, BOTH(a.reciprocal())},
    {"asin", kFloats, {kAloneUnit}, BOTH(a.asin())},
    {"acos", kFloats, {kAloneUnit}, BOTH(a.acos())},
    {"atanh", kFloats, {kAloneUnit}, BOTH(a.atanh())},
    {"erfinv", kFloats, {kAloneUnit}, BOTH(a.erfinv())},
    {"logit", kFloats, {kAloneUnit}, BOTH(a.logit())},
    {"acosh", kFloats, {kAlone.of(Values::AboveOne)}, BOTH(a.acosh())},

    {"leaky_relu", kFloats, {kAlone}, BOTH(leaky_relu(a))},
    {"elu", kFloats, {kAlone}, BOTH(elu(a))},
    {"selu", kFloats, {kAlone}, BOTH(selu(a))},
    {"gelu", kFloats, {kAlone}, BOTH(gelu(a))},
    {"silu", kFloats, {kAlone}, BOTH(silu(a))},
    {"softplus", kFloats, {kAlone}, BOTH(softplus(a))},
    {"hardtanh", kFloats, {kAlone}, BOTH(hardtanh(a))},
    {"relu6", kFloats, {kAlone}, BOTH(relu6(a))},
    {"mish", kFloats, {kAlone}, BOTH(mish(a))},
    // PyTorch's gradient rounds 1 / 6 to float32.
    {"hardsigmoid", kFloats, {kAlone}, BOTH(hardsigmoid(a)), "(a / 6 + 0.5).clamp(0, 1)"},
    {"hardswish", kFloats, {kAlone}, BOTH(hardswish(a))},
    {"glu", kFloats, {kAlone}, BOTH(glu(a))},
    {"gelu_tanh", kFloats, {kAlone}, CPP(gelu(a, "tanh")), "gelu(a, approximate='tanh')"},
    {"log_sigmoid", kFloats, {kAlone}, CPP(log_sigmoid(a)), "logsigmoid(a)"},
    {"prelu", kFloats, {kImages, kChannels}, BOTH(prelu(a, b))},
    {"swiglu", kFloats, {kMatrix, kMatrix}, CPP(swiglu(a, b)), "silu(a) * b"},
    {"add_relu", kFloats, {kMatrix, kMatrix}, CPP(add_relu(a, b)), "(a + b).relu_()"},

    {"add", kNumbers, {kMatrix, kMatrix}, BOTH(a + b)},
    {"add_in_place", kNumbers | kForwardOnly, {kMatrix, kMatrix}, BOTH(a.add_(b))},
    {"add_number", kNumbers, {kAlone}, BOTH(a + 3)},
    {"add_row", kNumbers, {kMatrix, kRow}, BOTH(a + b)},
    {"add_short_row", kNumbers, {kShortRows, {{3}, {3}}}, BOTH(a + b)},
    {"add_channels", kFloats, {kImages, {{8, 1, 1}, {64, 1, 1}}}, BOTH(a + b)},
    {"sub", kNumbers, {kMatrix, kMatrix}, BOTH(a - b)},
    {"mul", kNumbers, {kMatrix, kMatrix}, BOTH(a* b)},
    {"mul_number", kNumbers, {kAlone}, BOTH(a * 3)},
    {"mul_column", kNumbers, {kMatrix, kColumn}, BOTH(a* b)},
    {"mul_short_rows_by_column", kNumbers, {kShortRows, {{16, 1}, {350'000, 1}}}, BOTH(a* b)},
    {"mul_mask", kFloats, {kMatrix, kMask}, BOTH(a* b)},
    {"div", kNumbers, {kMatrix, kPositive}, BOTH(a / b)},
    {"div_trunc",
     kNumbers | kForwardOnly,
     {kMatrix, kPositive},
     CPP(a.div(b, "trunc")),
     "a.div(b, rounding_mode='trunc')"},
    {"floor_divide", kNumbers | kForwardOnly, {kMatrix, kPositive}, BOTH(a.floor_divide(b))},
    {"remainder", kNumbers, {kMatrix, kPositive.constant()}, BOTH(a % b)},
    {"fmod", kNumbers, {kMatrix, kPositive.constant()}, BOTH(a.fmod(b))},
    {"pow", kFloats, {kPositive, kMatrix}, BOTH(a.pow(b))},
    {"pow_cube", kNumbers, {kAlone}, BOTH(a.pow(3))},
    {"pow_fraction", kFloats, {kAlonePositive}, BOTH(a.pow(1.7))},
    {"atan2", kFloats, {kMatrix, kPositive}, BOTH(a.atan2(b))},
    {"xlogy", kFloats, {kPositive, kPositive}, BOTH(a.xlogy(b))},
    {"logaddexp", kFloats, {kMatrix, kMatrix}, BOTH(a.logaddexp(b))},
    {"hypot", kFloats, {kMatrix, kPositive}, BOTH(a.hypot(b))},
    {"maximum", kNumbers, {kMatrix, kMatrix}, BOTH(a.maximum(b))},
    {"minimum", kNumbers, {kMatrix, kMatrix}, BOTH(a.minimum(b))},
    {"clamp", kNumbers, {kAlone}, BOTH(a.clamp(-1, 1))},
    {"clamp_between", kNumbers, {kMatrix, kPositive.constant()}, BOTH(a.clamp(-b, b))},
    {"lerp", kFloats, {kMatrix, kMatrix, kUnit}, BOTH(a.lerp(b, c))},
    {"addcmul", kNumbers, {kMatrix, kMatrix, kMatrix}, BOTH(a.addcmul(b, c))},
    {"addcdiv", kFloats, {kMatrix, kMatrix, kPositive}, BOTH(a.addcdiv(b, c))},
    {"where", kNumbers, {kMatrix, kMatrix, kMask}, BOTH(where(c, a, b))},
    {"masked_fill", kNumbers, {kMatrix, kMask}, BOTH(a.masked_fill(b, 1))},

    {"eq", kNumbers, {kMatrix, kMatrix}, BOTH(a.eq(b))},
    {"ne", kNumbers, {kMatrix, kMatrix}, BOTH(a.ne(b))},
    {"lt", kNumbers, {kMatrix, kMatrix}, BOTH(a.lt(b))},
    {"le", kNumbers, {kMatrix, kMatrix}, BOTH(a.le(b))},
    {"gt", kNumbers, {kMatrix, kMatrix}, BOTH(a.gt(b))},
    {"ge", kNumbers, {kMatrix, kMatrix}, BOTH(a.ge(b))},
    {"isclose", kNumbers, {kMatrix, kMatrix}, BOTH(a.isclose(b))},
    {"bitwise_and", kIntegers | kBools, {kMatrix, kMatrix}, BOTH(a.bitwise_and(b))},
    {"bitwise_or", kIntegers | kBools, {kMatrix, kMatrix}, BOTH(a.bitwise_or(b))},
    {"bitwise_xor", kIntegers | kBools, {kMatrix, kMatrix}, BOTH(a.bitwise_xor(b))},
    {"bitwise_not", kIntegers | kBools, {kAlone}, BOTH(a.bitwise_not())},
    {"logical_and", kBools, {kMatrix, kMatrix}, BOTH(a.logical_and(b))},
    {"logical_not", kBools, {kAlone}, BOTH(a.logical_not())},

    {"mse_loss", kFloats, {kMatrix, kMatrix.constant()}, BOTH(mse_loss(a, b))},
    {"l1_loss", kFloats, {kMatrix, kMatrix.constant()}, BOTH(l1_loss(a, b))},
    {"smooth_l1_loss", kFloats, {kMatrix, kMatrix.constant()}, BOTH(smooth_l1_loss(a, b))},
    {"huber_loss", kFloats, {kMatrix, kMatrix.constant()}, BOTH(huber_loss(a, b))},
    {"binary_cross_entropy", kFloats, {kUnit, kUnit.constant()}, BOTH(binary_cross_entropy(a, b))},
    {"binary_cross_entropy_with_logits",
     kFloats,
     {kMatrix, kUnit.constant()},
     CPP(binary_cross_entropy_with_logits(a, b)),
     "F.binary_cross_entropy_with_logits(a, b)"},
    {"kl_div",
     kFloats,
     {kMatrix, kUnit.constant()},
     CPP(kl_div(a, b, {.reduction = Reduction::BatchMean})),
     "F.kl_div(a, b, reduction='batchmean')"},
};

}  // namespace

std::span<const Case> pointwise_cases() { return kCases; }

}  // namespace tenon::bench
