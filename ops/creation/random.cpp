// The public functions reserve a RandomStream and pass it on, so the operators are pure functions of their
// arguments: a reference or a gradient meets the same numbers as the kernel.

#include <cmath>

#include "core/src/random/philox.h"
#include "ops.h"
#include "ops/creation/cpu/random_words.h"
#include "ops/support/transform_rules.h"
#include "ops/transforms/batching.h"

namespace tenon {
namespace {

// A tensor without values draws nothing, so a dry run on kMeta leaves the generator as it was.
RandomStream reserve_for(const Tensor& tensor, const std::optional<Generator>& generator) {
  return generator.value_or(default_generator()).reserve(has_values(tensor) ? tensor.numel() : 0);
}

// An undefined tensor goes on to be refused.
bool is_empty(const Tensor& tensor) { return tensor.defined() && tensor.numel() == 0; }

// The dtype holds every integer from the first to the second.
std::pair<int64_t, int64_t> exact_integers(Dtype dtype) {
  return detail::visit_dtype(dtype, []<class T>() -> std::pair<int64_t, int64_t> {
    if constexpr (std::is_integral_v<T>) {
      return {std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max()};
    } else {
      int digits = std::numeric_limits<T>::digits;
      if (std::is_class_v<T>) digits = std::is_same_v<T, Half> ? 11 : 8;
      return {-(int64_t{1} << digits), int64_t{1} << digits};
    }
  });
}

void check_integers_fit(int64_t low, int64_t high, Dtype dtype) {
  const auto [least, most] = exact_integers(dtype);
  TENON_CHECK(low >= least && high <= most,
              "{} cannot hold every integer from {} to {} exactly; narrow the range or use a wider dtype",
              dtype, low, high);
}

void check_bounds(double from, double to, Dtype dtype) {
  TENON_CHECK(from <= to && std::isfinite(to - from),
              "needs finite bounds in order, with the lower bound first, got {} and {}", from, to);
  for (const double extreme : {from, to, to - from}) Scalar(extreme).check_fits(dtype);
}

// The least and the greatest value of a 16-bit float in [from, to), or if there is none the one nearest
// `from`.
template <class T>
std::pair<double, double> values_within(double from, double to) {
  const auto neighbour = [](T value, int direction) {
    if (value == 0) value.bits = direction > 0 ? 0 : 0x8000;
    value.bits += (value.bits < 0x8000) == (direction > 0) ? 1 : -1;
    return value;
  };
  const T low = static_cast<float>(from);
  const T high = static_cast<float>(to);
  const float least = low < from ? neighbour(low, 1) : low;
  const float most = high < to ? high : neighbour(high, -1);
  return least <= most ? std::pair<double, double>(least, most) : std::pair<double, double>(low, low);
}

template <class Fill>
Tensor new_random(const char* name, const Tensor& blank, const Fill& fill) {
  named(name, [&] { fill(blank.detach()); });
  return blank;
}

TensorSpec uniform_shape(const Tensor& self, double from, double to, RandomStream /*stream*/) {
  check_floating("self", self);
  check_bounds(from, to, self.dtype());
  return TensorSpec::like(self);
}

TensorSpec normal_shape(const Tensor& self, double /*mean*/, double deviation, RandomStream /*stream*/) {
  check_floating("self", self);
  TENON_CHECK(deviation >= 0, "the standard deviation must not be negative, got {}", deviation);
  return TensorSpec::like(self);
}

TensorSpec integers_shape(const Tensor& self, int64_t low, int64_t high, RandomStream /*stream*/) {
  TENON_CHECK(low < high, "low must be below high, got {} and {}", low, high);
  check_integers_fit(low, high - 1, self.dtype());
  return TensorSpec::like(self);
}

template <const auto& kOp>
constexpr auto kDrawForBatch = [](const Batch& batch, const Tensor& self, auto first, auto second,
                                  RandomStream stream) {
  return batch.transform().draw(
      self, stream, [&](const Tensor& blank, RandomStream own) { return kOp(blank, first, second, own); });
};

}  // namespace

void declare_random() {
  const OpTraits traits = {.pointwise = true, .random = true};
  declare_not_differentiable(op::uniform, "tenon::uniform", {"self", "from", "to", "stream"}, uniform_shape,
                             nullptr, traits);
  declare_not_differentiable(op::normal, "tenon::normal", {"self", "mean", "std", "stream"}, normal_shape,
                             nullptr, traits);
  declare_not_differentiable(op::random_integers, "tenon::random_integers", {"self", "low", "high", "stream"},
                             integers_shape, nullptr, traits);

  op::dropout.declare({
      .name = "tenon::dropout",
      .arguments = {"input", "p", "stream"},
      .traits = {.random = true},
      .shape =
          [](const Tensor& input, const auto&...) {
            check_floating("input", input);
            return TensorSpec::like(input);
          },
      .reference =
          [](const Tensor& input, double p, RandomStream stream) {
            const Tensor kept = op::uniform(empty_like(input, kFloat32), 0, 1, stream) >= p;
            return (widen(input) * kept * op::dropout_scale(p)).to(input.dtype());
          },
      // Drawing the mask again is cheaper than keeping it.
      .gradient =
          [](Recorder& /*recorder*/, const Tensor& /*input*/, double p, RandomStream stream) {
            return [=](BackwardPass& pass) { pass.set(0, op::dropout(pass.grad(), p, stream)); };
          },
  });

  op::uniform.add_batch_rule(kDrawForBatch<op::uniform>);
  op::normal.add_batch_rule(kDrawForBatch<op::normal>);
  op::random_integers.add_batch_rule(kDrawForBatch<op::random_integers>);
  op::dropout.add_tangent_rule(kLinear<op::dropout>);
}

Tensor& Tensor::uniform_(double from, double to, const std::optional<Generator>& generator) const {
  if (dtype() != kFloat16 && dtype() != kBFloat16)
    return in_place(op::uniform, *this, from, to, reserve_for(*this, generator));
  // The primitive turns what rounds to `to` into `from`. In 16 bits that is a large share of the draws.
  return named("uniform_", [&]() -> Tensor& {
    check_bounds(from, to, dtype());
    const auto [least, most] =
        dtype() == kFloat16 ? values_within<Half>(from, to) : values_within<BFloat16>(from, to);
    return copy_(new_empty(sizes(), kFloat32).uniform_(from, to, generator).clamp_(least, most));
  });
}

Tensor& Tensor::normal_(double mean, double std, const std::optional<Generator>& generator) const {
  return in_place(op::normal, *this, mean, std, reserve_for(*this, generator));
}

Tensor& Tensor::random_(int64_t from, std::optional<int64_t> to,
                        const std::optional<Generator>& generator) const {
  const int64_t limit = to.value_or(std::min(exact_integers(dtype()).second, INT64_MAX - 1) + 1);
  named("random_", [&] { op::random_integers.in_place(*this, from, limit, reserve_for(*this, generator)); });
  return self();
}

Tensor& Tensor::random_(int64_t to, const std::optional<Generator>& generator) const {
  return random_(0, to, generator);
}

Tensor& Tensor::random_(const std::optional<Generator>& generator) const {
  return random_(0, std::optional<int64_t>(), generator);
}

Tensor rand(IntArrayRef size, const TensorOptions& options) { return rand(size, std::nullopt, options); }
Tensor rand(IntArrayRef size, const std::optional<Generator>& generator, const TensorOptions& options) {
  return new_random("rand", empty(size, options), [&](const Tensor& t) { t.uniform_(0, 1, generator); });
}
Tensor rand_like(const Tensor& self, const TensorOptions& options, std::optional<MemoryFormat> format) {
  return rand_like(self, std::nullopt, options, format);
}
Tensor rand_like(const Tensor& self, const std::optional<Generator>& generator, const TensorOptions& options,
                 std::optional<MemoryFormat> format) {
  return new_random("rand_like", empty_like(self, options, format),
                    [&](const Tensor& t) { t.uniform_(0, 1, generator); });
}

Tensor randn(IntArrayRef size, const TensorOptions& options) { return randn(size, std::nullopt, options); }
Tensor randn(IntArrayRef size, const std::optional<Generator>& generator, const TensorOptions& options) {
  return new_random("randn", empty(size, options), [&](const Tensor& t) { t.normal_(0, 1, generator); });
}
Tensor randn_like(const Tensor& self, const TensorOptions& options, std::optional<MemoryFormat> format) {
  return randn_like(self, std::nullopt, options, format);
}
Tensor randn_like(const Tensor& self, const std::optional<Generator>& generator, const TensorOptions& options,
                  std::optional<MemoryFormat> format) {
  return new_random("randn_like", empty_like(self, options, format),
                    [&](const Tensor& t) { t.normal_(0, 1, generator); });
}

Tensor randint(int64_t high, IntArrayRef size, const TensorOptions& options) {
  return randint(0, high, size, std::nullopt, options);
}
Tensor randint(int64_t high, IntArrayRef size, const std::optional<Generator>& generator,
               const TensorOptions& options) {
  return randint(0, high, size, generator, options);
}
Tensor randint(int64_t low, int64_t high, IntArrayRef size, const TensorOptions& options) {
  return randint(low, high, size, std::nullopt, options);
}
Tensor randint(int64_t low, int64_t high, IntArrayRef size, const std::optional<Generator>& generator,
               const TensorOptions& options) {
  return new_random(
      "randint", empty(size, options.dtype(options.dtype_opt().value_or(kInt64))),
      [&](const Tensor& t) { op::random_integers.in_place(t, low, high, reserve_for(t, generator)); });
}

Tensor randint_like(const Tensor& self, int64_t high, const TensorOptions& options,
                    std::optional<MemoryFormat> format) {
  return randint_like(self, 0, high, options, format);
}
Tensor randint_like(const Tensor& self, int64_t low, int64_t high, const TensorOptions& options,
                    std::optional<MemoryFormat> format) {
  return new_random("randint_like", empty_like(self, options, format),
                    [&](const Tensor& t) { op::random_integers.in_place(t, low, high, reserve_for(t, {})); });
}

namespace {

// Position i swaps with `random_bits(stream, i) % (i + 1)`, from the last position down. The partners of a
// batch are found first, so that their memory can be fetched meanwhile.
void shuffle(int64_t* values, int64_t count, RandomStream stream) {
  constexpr int64_t kBatch = cpu::kRandomWords / 2;
  for (int64_t first = (count - 1) / kBatch * kBatch; first >= 0; first -= kBatch) {
    const auto words = cpu::random_words(stream, first / 2);
    const int64_t size = std::min(kBatch, count - first);
    uint64_t partners[kBatch];
    for (int64_t i = 0; i < size; ++i) {
      partners[i] = (uint64_t{words[2 * i]} << 32 | words[2 * i + 1]) % (first + i + 1);
      __builtin_prefetch(values + partners[i]);
    }
    for (int64_t i = size; i-- > 0;) std::swap(values[first + i], values[partners[i]]);
  }
}

}  // namespace

Tensor randperm(int64_t n, const TensorOptions& options) { return randperm(n, std::nullopt, options); }
Tensor randperm(int64_t n, const std::optional<Generator>& generator, const TensorOptions& options) {
  return new_random("randperm", empty({n}, options.dtype(options.dtype_opt().value_or(kInt64))),
                    [&](const Tensor& t) {
                      check_integers_fit(0, n - 1, t.dtype());
                      // vmap sees only the draws of operators.
                      if (detail::newest_batching() != nullptr) {
                        t.copy_(t.new_empty({n}, kFloat64).uniform_(0, 1, generator).argsort());
                        return;
                      }
                      // Fisher-Yates is sequential, so it runs on the host for every device.
                      const RandomStream stream = reserve_for(t, generator);
                      const Tensor order = arange(n);
                      shuffle(order.data_ptr<int64_t>(), n, stream);
                      t.copy_(order);
                    });
}

Tensor dropout(const Tensor& input, double p, bool train) {
  TENON_CHECK(p >= 0 && p <= 1, "dropout: the probability must be from 0 to 1, got {}", p);
  return train && p > 0 && !is_empty(input) ? op::dropout(input, p, reserve_for(input, std::nullopt)) : input;
}

Tensor dropout2d(const Tensor& input, const Dropout2dFuncOptions& options) {
  return named("dropout2d", [&] {
    TENON_CHECK(options.p >= 0 && options.p <= 1, "the probability must be from 0 to 1, got {}", options.p);
    if (!options.training || options.p == 0 || is_empty(input)) return input;
    check_floating("input", input);
    TENON_CHECK(input.dim() >= 2, "the input must be [N,C,...], got shape {}", input.sizes());
    DimVector channels = input.sizes().slice(0, 2);
    while (std::ssize(channels) < input.dim()) channels.push_back(1);
    const Tensor x = widen(input);
    return (x * dropout(x.new_ones(channels), options.p, true)).to(input.dtype());
  });
}

Tensor& dropout_(const Tensor& input, double p, bool train) {
  TENON_CHECK(p >= 0 && p <= 1, "dropout_: the probability must be from 0 to 1, got {}", p);
  return train && p > 0 && !is_empty(input)
             ? in_place(op::dropout, input, p, reserve_for(input, std::nullopt))
             : const_cast<Tensor&>(input);
}

}  // namespace tenon
