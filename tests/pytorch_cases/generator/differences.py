"""Where Tenon differs from PyTorch on purpose. docs/from-pytorch.md has the same list for users.

Each function gives its reason, and returns the kinds of mismatch that it excuses in one call. It sees the
call and PyTorch's answer, never Tenon's. Every other check of that call still holds. A refusal is excused
only if Tenon's message holds the given words.
"""

import math

import torch
from calls import INTEGERS, Argument, Input, inputs_of
from overloads import OVERLOADS, Overload
from record import REFUSALS, Json, evaluate

Kinds = list[str]
NUMBERS = ["values", "non-finite"]
SECOND = ["second values", "second non-finite", "second missing"]
GRADIENTS = ["gradient values", "gradient non-finite", *SECOND]

CONVOLUTIONS = "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d"
NORMALISATIONS = "batch_norm instance_norm layer_norm group_norm rms_norm"
NORMS = "norm linalg_vector_norm normalize cosine_similarity cdist dist pairwise_distance"
SPREADS = "var std var_mean std_mean"
CLAMPS = "clamp clip clamp_min clamp_max hardtanh relu6"
RESAMPLING = "interpolate upsample_bilinear2d upsample_trilinear3d"
ELEMENTWISE_LOSSES = "mse_loss l1_loss smooth_l1_loss huber_loss kl_div"
MAX_POOL_3D = "max_pool3d max_pool3d_with_indices adaptive_max_pool3d lp_pool3d"
MULTI_MARGINS = "multi_margin_loss multilabel_margin_loss"
TRIPLETS = "triplet_margin_loss triplet_margin_with_distance_loss"
REAL_LOSSES = f"margin_ranking_loss hinge_embedding_loss poisson_nll_loss gaussian_nll_loss {TRIPLETS}"
ATTENTION = "scaled_dot_product_attention"

NOT_REAL = "must be floating point"
MIXED_BIAS = "'input' and 'bias' must have one dtype"


class Call:
    def __init__(self, overload: Overload, arguments: list[Argument], case: Json) -> None:
        self.overload, self.arguments, self.case = overload, arguments, case
        self.inputs = list(inputs_of(arguments))
        self.refusal: str = case.get("refusal", "")

    def is_of(self, *names: str) -> bool:
        """In place or not."""
        return self.overload.name.rstrip("_") in " ".join(names).split()

    def __getitem__(self, index: int) -> Argument:
        return self.arguments[index] if index < len(self.arguments) else None

    def numbers(self) -> list[float]:
        """All among the arguments."""
        loose = [each for each in self.arguments if isinstance(each, int | float)]
        return loose + [value for each in self.inputs for value in each.values]

    def results(self) -> list[float]:
        return [float(value) for output in self.case.get("outputs", []) for value in output.get("values", [])]

    def is_finite(self) -> bool:
        return all(map(math.isfinite, self.results() + self.numbers()))

    def is_extreme(self, bound: float) -> bool:
        return any(
            abs(each) > bound or 0 < abs(each) < 1 / bound for each in self.numbers() if math.isfinite(each)
        )

    def is_empty(self) -> bool:
        shapes = [each.sizes for each in self.inputs] + [
            each["sizes"] for each in self.case.get("outputs", [])
        ]
        return any(0 in shape for shape in shapes)


def only_if(condition: object, kinds: Kinds) -> Kinds:
    return kinds if condition else []


def missing_kernels(call: Call) -> Kinds:
    """PyTorch's CPU kernel lacks a dtype or a layout, though the operator makes sense for it."""
    lacks = call.is_of(CONVOLUTIONS, RESAMPLING, CLAMPS, "cdist cumsum cumprod scatter_reduce round randperm")
    lacks |= call.is_of(MULTI_MARGINS, "ctc_loss rrelu")
    lacks |= call.is_of("avg_pool3d lp_pool3d local_response_norm affine_grid affine_grid_generator")
    if call.is_of(ATTENTION) and "Explicit attn_mask" in call.refusal:  # its fused kernel lacks the strides
        return only_if(any(each.strides and each.strides[-1] != 1 for each in call.inputs), ["accepted"])
    return only_if(lacks and "not implemented for" in call.refusal, ["accepted"])


def failing_backward(call: Call) -> Kinds:
    """PyTorch takes the call, but its backward pass throws. Tenon gives the gradient."""
    return only_if(isinstance(call.case.get("gradients"), str), ["gradient accepted"])


def internal_errors(call: Call) -> Kinds:
    """PyTorch trips over a valid call, with a message about its own internals."""
    messages = ["INTERNAL ASSERT", "Autograd not support dtype"]  # that of an integer result
    messages += only_if(call.is_of("isin take_along_dim kron local_response_norm"), ["view size"])
    messages += only_if(
        call.is_of("pixel_shuffle pixel_unshuffle", MAX_POOL_3D), ["Unsupported memory format"]
    )
    messages += only_if(call.is_of("instance_norm"), ["mixed dtype", "expected scalar type"])
    messages += only_if(call.is_of("cross_entropy"), ["output with shape []"])  # smoothing, for one sample
    messages += only_if(call.is_of("index_put"), ["masked_fill_ only"])
    messages += only_if(call.is_of(ATTENTION) and call[3] and len(call[3].sizes) < 2, ["Dimension "])
    lone_flag = call.is_of("index_put") and any(
        is_mask(each) and not each.sizes for each in inputs_of(call[1])
    )
    messages += only_if(lone_flag, ["shape mismatch"])
    without_channels = call.is_empty() and call.is_of(NORMALISATIONS, "nll_loss cross_entropy interpolate")
    messages += only_if(without_channels, ["select()", "size mismatch (got input", "adaptive_avg_pool3d()"])
    return only_if(any(words in call.refusal for words in messages), ["accepted"])


def is_mask(index: Input) -> bool:
    return index.dtype in (torch.bool, torch.uint8)


def unchecked_arguments(call: Call) -> Kinds:
    """PyTorch lets pass what its documentation rules out or deprecates. Tenon refuses it."""
    rules = {
        "take_along_dim index index_put index_add": "is out of range",  # wrapped around, or never read
        "cross_entropy": "label_smoothing must be",
        ATTENTION: "dropout_p must be",  # if it is negative
        "where": "must be a bool tensor, got uint8",
        "dropout3d": "the input must be [N,C,D,H,W]",  # other ranks are deprecated
        "local_response_norm": NOT_REAL,  # int64 is averaged with truncation
        "dropout dropout1d dropout2d dropout3d": NOT_REAL,  # if p is 1
        f"alpha_dropout feature_alpha_dropout {REAL_LOSSES}": NOT_REAL,
        "multilabel_soft_margin_loss": "must broadcast to the input's shape",
        "dropout2d feature_alpha_dropout": "the input must be [N,C",  # if p is 1
        "randint": "cannot hold every integer",
        "tensor index_put linspace full new_full full_like fill": "does not fit in",
        "linspace": "cannot make bools",  # if there are fewer than two
        "nll_loss cross_entropy": "'weight' must have shape",  # only the number of elements is checked
        "batch_norm instance_norm": "channels, but",  # likewise
        "adaptive_avg_pool2d": "the input must be [N,C,H,W]",  # if the output is one pixel
        "pad": "can wrap around once",  # after cropping
        f"linear {CONVOLUTIONS}": MIXED_BIAS,  # on its slower paths
    }
    words = [text for names, text in rules.items() if call.is_of(names) and not call.refusal]
    if call.inputs and all(each.dtype == call.inputs[0].dtype for each in call.inputs):
        words = [text for text in words if text != MIXED_BIAS]
    if all(each.dtype.is_floating_point for each in call.inputs):
        words = [text for text in words if text != NOT_REAL]
    if "is out of range" in words and not (reads_nothing(call) or wraps_around(call)):
        words.remove("is out of range")
    if call.is_of("multinomial") and not call.refusal and not call[2]:
        words += only_if(draws_without_weight(call), ["weights above 0"])
    return [f"refused: {text}" for text in words]


def draws_without_weight(call: Call) -> bool:
    (weights,) = evaluate(OVERLOADS["clone"], call.arguments[:1], wide=False).outputs
    return bool(((weights > 0).sum(-1) < call[1]).any())


def reads_nothing(call: Call) -> bool:
    if not call.is_of("index index_put"):
        return call.is_empty()
    try:
        return bool(
            evaluate(OVERLOADS["index.items"], call.arguments[:2], wide=False).outputs[0].numel() == 0
        )
    except REFUSALS:
        return True  # though writing there was accepted


def wraps_around(call: Call) -> bool:
    if not call.is_of("take_along_dim") or call[2] is None:
        return False
    size = call[0].sizes[call[2]]
    return any(not -size <= index < size for index in call[1].values)


def crossed_losses(call: Call) -> Kinds:
    """PyTorch broadcasts both sides of a loss, and so compares every input with every target."""
    losses = "hinge_embedding_loss poisson_nll_loss gaussian_nll_loss"
    if call.is_of("margin_ranking_loss") and not call.refusal:
        inputs = loss_shape(call)
        all_three = math.prod(torch.broadcast_shapes(inputs, call[2].sizes))
        crossed = all_three > max(math.prod(inputs), math.prod(call[2].sizes))
        return only_if(crossed, ["refused: would both be broadcast"])
    if call.refusal or not call.is_of(ELEMENTWISE_LOSSES, losses):
        return []
    larger = max(math.prod(call[0].sizes), math.prod(call[1].sizes))
    return only_if(math.prod(loss_shape(call)) > larger, ["refused: would both be broadcast"])


def loss_shape(call: Call) -> list[int]:
    return list(torch.broadcast_shapes(call[0].sizes, call[1].sizes))


def expanded_targets(call: Call) -> Kinds:
    """Writing to elements that share memory is deprecated, and only some of PyTorch's operators refuse it."""
    lenient = call.overload.in_place and call.is_of(
        "index_put index_fill masked_fill tril triu nan_to_num baddbmm"
    )
    expanded = any(0 in (each.strides or []) for each in call.inputs)
    if not expanded or not (lenient or call.is_of("batch_norm instance_norm")):
        return []
    return ["accepted"] if "more than one element" in call.refusal else ["refused: share memory"]


def empty_tensors(call: Call) -> Kinds:
    """With an empty tensor PyTorch skips many checks, and some results are arbitrary."""
    if not call.is_empty() or call.refusal:
        return []
    rules = ["must have one dtype", "not defined for bools", "must be floating point", "does not fit in"]
    rules += only_if(call.is_of("bernoulli"), ["a probability must be"])
    rules += only_if(call.is_of("bincount"), ["must have shape"])
    rules += only_if(call.is_of("repeat tile"), ["must not be negative"])
    rules += only_if(call.is_of("cat concat roll embedding cummax cummin"), ["is out of range"])
    rules += only_if(call.is_of("batch_norm instance_norm"), ["running"])
    rules += only_if(call.is_of(CONVOLUTIONS), ["only N may be 0", "leaves an output", "must be from"])
    rules += only_if(call.is_of("adaptive_avg_pool1d adaptive_avg_pool2d interpolate"), ["empty"])
    rules += only_if(call.is_of("adaptive_avg_pool3d"), ["empty"])
    rules += only_if(call.is_of("fractional_max_pool2d fractional_max_pool3d"), ["only N may be 0"])
    rules += only_if(call.is_of("affine_grid affine_grid_generator"), ["every number positive"])
    rules += only_if(call.is_of(ATTENTION), ["needs a query", "broadcast", "mask", "heads"])
    rules += only_if(call.is_of(MULTI_MARGINS), ["class indices"])
    rules.append("needs float32 or float64")
    kinds = [f"refused: {words}" for words in rules]
    kinds += only_if(
        call.is_of("linalg_norm linalg_matrix_norm linalg_cond"), ["requires grad"]
    )  # a constant 0
    kinds += only_if(call.is_of(MULTI_MARGINS), NUMBERS)  # a mean of no samples is uninitialised memory
    kinds += only_if(call.is_of(ATTENTION), ["shape", "non-finite"])  # the query's, and its sum times 0
    kinds += only_if(call.is_of("pixel_shuffle pixel_unshuffle addmv"), ["shape"])
    kinds += only_if(call.is_of("contiguous"), ["view"])
    means = ["non-finite", "gradient non-finite", "second non-finite"]  # of no elements
    return kinds + only_if(call.is_of(NORMALISATIONS, SPREADS, "cross_entropy"), means)


def non_finite_terms(call: Call) -> Kinds:
    """How NaN and infinity spread hangs on the order of the arithmetic, and gradients there are arbitrary."""
    if call.refusal or call.is_finite():
        return []
    if call.is_of(CONVOLUTIONS):  # padding zeros are multiplied too: skipping them would slow the kernels
        return NUMBERS + GRADIENTS
    if call.is_of(ATTENTION):  # the keys that a causal mask hides are skipped, not multiplied by 0
        operands = [value for each in call.arguments[:3] for value in each.values]
        if all(map(math.isfinite, operands + call.results())):
            return []  # a mask's -inf is no excuse
        return only_if(call[5], ["non-finite"]) + ["gradient non-finite"]
    if call.is_of(MULTI_MARGINS):  # its kernels skip a term that is NaN
        return NUMBERS + GRADIENTS
    skips_nan = call.is_of("ctc_loss") or (call.is_of("embedding_bag") and call[4] == 2)
    if skips_nan and any(map(is_nan_or_infinity, call[0].values)):
        return NUMBERS + GRADIENTS  # a NaN that no path reaches, or that is not first in a maximum
    if call.is_of(
        "ctc_loss soft_margin_loss"
    ):  # for a target that cannot be aligned, or infinity over itself
        return ["gradient non-finite"]
    if call.is_of("celu hardshrink softshrink"):
        return GRADIENTS
    losses = "cross_entropy binary_cross_entropy_with_logits bilinear"
    kinds = only_if(
        call.is_of(NORMALISATIONS, RESAMPLING, losses, "baddbmm addr trapezoid var_mean std_mean"),
        ["non-finite"],
    )
    kinds += only_if(call.is_of("cdist"), NUMBERS)
    spreads = call.is_of(NORMALISATIONS, NORMS, SPREADS, "prod cumprod scatter_reduce amax amin aminmax")
    spreads |= call.is_of("hardtanh relu6 elu selu hardsigmoid hardswish mish logit logaddexp hypot")
    spreads |= call.is_of("logcumsumexp digamma renorm")
    spreads |= call.is_of("lp_pool1d lp_pool2d lp_pool3d grid_sample grid_sampler")
    kinds += only_if(call.is_of("instance_norm"), ["input non-finite"])
    return kinds + only_if(spreads, GRADIENTS)


def is_nan_or_infinity(value: float) -> bool:
    return math.isnan(value) or value == math.inf


def singular_points(call: Call) -> Kinds:
    """Where no second derivative exists, PyTorch's is NaN or one-sided as its formula happens to give."""
    at_zero = call.is_of(NORMS, TRIPLETS, "atan2 prelu logit") and (
        0 in call.numbers() + call.results() or call.is_empty()
    )
    if call.is_of("std std_mean") and any(not abs(each) > 1e-6 for each in call.results()):
        return GRADIENTS  # of a constant; even the first depends on how its mean was rounded
    if call.is_of("lp_pool1d lp_pool2d lp_pool3d") and call[1] == 1:
        # A sum of exactly 0 gets no gradient, and rounding decides whether terms that cancel give that.
        return only_if(any(abs(each) < 1e-6 for each in call.results()), GRADIENTS)
    at_threshold = call.is_of("softplus") and call[2] in [
        call[1] * each for each in call[0].values if call[1]
    ]
    return only_if("second" in call.case and (at_zero or at_threshold), SECOND)


def absent_zeros(call: Call) -> Kinds:
    """A second derivative is undefined where PyTorch gives zeros, which both take to mean the same."""
    linear = (call.is_of("pad") and call[2] in ("reflect", "replicate")) or (
        call.is_of("scatter_reduce") and call[4] == "prod"
    )
    linear |= call.is_of("rrelu") and bool(call[3])
    return only_if("second" in call.case and (linear or call.is_empty()), ["second missing"])


def open_ties(call: Call) -> Kinds:
    """Which of two equal values is taken is unspecified, and in PyTorch it changes with the vector width."""
    if call.is_of("index_put") and not call[3] and not all(map(is_mask, inputs_of(call[1]))):
        # Of several writes to one element, PyTorch keeps the last in the order of memory.
        return only_if(any(each.strides for each in call.inputs[1:]), [*NUMBERS, "sign of zero"])
    if call.is_of("quantile"):
        return only_if(len(set(call[0].values)) < math.prod(call[0].sizes), GRADIENTS)
    if call.is_of("kthvalue") and len(set(map(str, call[0].values))) < math.prod(call[0].sizes):
        return ["values", *GRADIENTS]  # the index
    if call.is_of("unique") and any(map(math.isnan, call[0].values)):  # the order of NaNs
        return ["values", "sign of zero"] + only_if(call[4] is not None, ["shape", "non-finite"])
    picks = call.is_of(
        CLAMPS, "max min amax amin aminmax maximum minimum median unique elu max_pool1d max_pool2d"
    )
    picks |= call.is_of("pad") and call[2] not in (None, "constant")  # its fast path adds each pixel to 0
    return only_if(picks and any(str(each) == "-0.0" for each in call.numbers()), ["sign of zero"])


def accidental_rounding(call: Call) -> Kinds:
    """PyTorch's rounding is an accident of its kernel, and changes with the layout."""
    if call.is_of(RESAMPLING) and call[0].dtype == torch.uint8:
        return ["values"]  # in fixed point, after each axis
    if call.is_of("linspace") and call[3] and call[3].dtype in INTEGERS and call[2] > 2 and not call.refusal:
        ends = [
            int(each.values[each.offset] if isinstance(each, Input) else each) for each in call.arguments[:2]
        ]
        span, steps = ends[1] - ends[0], call[2] - 1
        return only_if(span % steps and math.gcd(span, steps) > 1, ["values"])  # 1.999... for 2, truncated
    if call.is_of("to type_as copy index_put fill") and call.case.get("outputs"):
        to_integers = "int" in call.case["outputs"][0]["dtype"]
        reals = [value for each in call.inputs if each.dtype.is_floating_point for value in each.values]
        return only_if(
            to_integers and not all(abs(each) < 2**31 for each in reals), ["values"]
        )  # undefined in C++
    if call.is_of("histc"):  # it finds the bin in 16 bits
        return only_if(call[0].dtype in (torch.float16, torch.bfloat16) and call[1] is None, ["values"])
    if call.is_of("hardsigmoid"):  # its slope is a float32 sixth
        return only_if(call[0].dtype == torch.float64, ["gradient values", "second values"])
    if call.is_of("add sub") and call[2] not in (None, 1):  # a fused multiply-add does not overflow halfway
        return only_if(any(abs(each) > 1e38 for each in call.results()), ["values"])
    one_exponent = call.is_of("pow") and isinstance(call[0], Input) and not getattr(call[1], "sizes", [])
    if one_exponent and call[0].dtype == torch.float32:
        # The exponent is a float32 in its vector loop, as in Tenon, but a double in the tail.
        return only_if(call.is_extreme(1e9), [*NUMBERS, *GRADIENTS, "sign of zero"])
    return []


def wrong_results(call: Call) -> Kinds:
    """PyTorch's result is a bug."""
    if call.is_of("fmod remainder"):  # NaN where the quotient overflows
        return only_if(call.is_extreme(1e18), ["non-finite"])
    if call.is_of("binary_cross_entropy_with_logits") and call[4] and call[4].dtype == torch.uint8:
        return NUMBERS + GRADIENTS  # a pos_weight of 0, less 1, is 255
    if call.is_of("trapezoid cumulative_trapezoid"):  # the areas overflow
        return only_if(all(each.dtype in (torch.int8, torch.uint8) for each in call.inputs), NUMBERS)
    if call.is_of("digamma"):  # next to a pole, the rounding of pi times x decides
        return only_if(
            any(-1e9 < x < 0 < abs(x - round(x)) < 1e-6 for x in call[0].values if math.isfinite(x)), NUMBERS
        )
    if call.is_of("instance_norm") and call[7] == 0:  # 0 / 0 is 0
        return NUMBERS + GRADIENTS
    if call.is_of(ELEMENTWISE_LOSSES) and not call.refusal and loss_shape(call) != list(call[0].sizes):
        # A mean divides by the weights, or by the first size, of the input before it was broadcast.
        weighted = call.is_of("mse_loss l1_loss") and call[2] == "mean" and call[3]
        return only_if(weighted or call[2] == "batchmean", NUMBERS + GRADIENTS)
    if call.is_of("fill_diagonal"):  # it wraps as if the matrix were contiguous
        return only_if(call[2] and call[0].strides, ["accepted", "values", *GRADIENTS])
    if call.is_of("to"):  # left as it is, though not in the format asked for
        return only_if(
            call[4] in (torch.contiguous_format, torch.channels_last) and call[0].strides, ["view"]
        )
    if call.is_of("interpolate") and call[6] and not call.refusal:  # the first row for all, if one pixel wide
        return only_if(call.case["outputs"][0]["sizes"][-1] == 1, NUMBERS + SECOND)
    return []


def has_pole(call: Call) -> bool:
    """Whether an element is 0 or a negative whole number, once it is rounded to its dtype."""
    x = torch.tensor(call[0].values, dtype=call[0].dtype)
    return bool(((x <= 0) & (x == x.round())).any())


def wrong_gradients(call: Call) -> Kinds:
    """PyTorch's gradient, or its second derivative, is a bug."""
    if "gradients" not in call.case:
        return []
    has_integers = any(not each.dtype.is_floating_point for each in call.inputs)
    first = [
        call.is_of("logical_and logical_or logical_xor logical_not"),  # in place, the gradient passes through
        call.overload.key == "elu_" and any(each <= 0 for each in call.arguments[1:]),  # takes the wrong side
        call.is_of(SPREADS) and call[1] == [],  # counts one element
        call.is_of("atan2") and call.is_extreme(1e18),  # overflows
        call.is_of("atan2 addcdiv addcmul") and has_integers,  # overflows, or divides in float32
        call.is_of("pow") and call[1] is False,  # NaN at 0
        call.is_of("scatter_reduce") and call[2].sizes != call[3].sizes,  # reaches unread elements
        call.is_of("logsumexp") and any(abs(each) > 1e9 for each in call[0].values),  # ties do not share it
        call.is_of("poisson_nll_loss") and call[3] and call[1].grad and min(call[1].values, default=1) <= 0,
        call.is_of("gelu") and call.is_extreme(1e12),  # overflows
        call.is_of("pow") and has_integers and call.is_extreme(2e9),  # the exponent less 1 overflows
        call.is_of("pad") and call[2] == "reflect" and min(call[1]) < 0 and len(call[1]) == 6,  # stray reads
        call.is_of("block_diag") and any(each.sizes == [0] for each in call.inputs),  # forgets its row
        # The slope of digamma has nine digits, and is finite at the poles.
        call.is_of("digamma") and (call[0].dtype == torch.float64 or has_pole(call)),
    ]
    second = [
        call.is_of("lgamma mvlgamma") and call[0].dtype == torch.float64,  # the slope of digamma again
        call.is_of("binary_cross_entropy"),  # adds an epsilon
        call.is_of("pow") and getattr(call[1], "dtype", None) == torch.uint8,  # 0 less 1 is 255
        call.is_of("embedding") and call[3],  # forgets the frequencies
        call.is_of("layer_norm") and call[3] and not call[2],  # forgets a bias without a weight
        call.is_of("batch_norm instance_norm") and call[4] and not call[3],  # likewise
    ]
    return GRADIENTS if any(first) else only_if(any(second), SECOND)


DIFFERENCES = [
    missing_kernels,
    failing_backward,
    internal_errors,
    unchecked_arguments,
    crossed_losses,
    expanded_targets,
    empty_tensors,
    non_finite_terms,
    singular_points,
    absent_zeros,
    open_ties,
    accidental_rounding,
    wrong_results,
    wrong_gradients,
]


def excuses_for(overload: Overload, arguments: list[Argument], case: Json) -> dict[str, Kinds]:
    call = Call(overload, arguments, case)
    found = {difference.__name__: difference(call) for difference in DIFFERENCES}
    return {name: kinds for name, kinds in found.items() if kinds}
