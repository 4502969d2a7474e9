// Kernels whose element i is a function of i: ranges and random numbers. i counts in row-major order,
// whatever the strides.

#include <cmath>
#include <numbers>

#include "ops/creation/ops.h"
#include "ops/pointwise/cpu/formula_loops.h"
#include "ops/toolkit/cpu/kernel_support.h"
#include "random_words.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kBatch = kRandomWords;  // elements whose random bits are made together

// `body(values, first, count)` makes elements of type T, which are then converted to the dtype of `out`.
template <class T, class Body>
void generate(const Tensor& out, const Body& body) {
  write_staged(out, MemoryFormat::Contiguous, out.dtype(), [&](const Tensor& result) {
    const detail::ConvertRun convert = detail::converter(out.dtype(), dtype_of<T>);
    parallel_for(0, result.numel(), 16 * kBatch, [&](int64_t begin, int64_t end) {
      for (; begin < end; begin += kBatch) {
        const int64_t count = std::min(kBatch, end - begin);
        T values[kBatch];
        body(out.dtype() == dtype_of<T> ? elements<T>(result) + begin : values, begin, count);
        if (out.dtype() != dtype_of<T>)
          convert(elements<char>(result) + begin * out.element_size(), 1, values, 1, count);
      }
    });
  });
}

// detail::random_bits of a batch of elements.
std::array<uint64_t, kBatch> bits_batch(RandomStream stream, int64_t first) {
  std::array<uint64_t, kBatch> bits;
  for (const int64_t half : {int64_t{0}, kBatch / 2}) {
    const auto words = random_words(stream, (first + half) / 2);
    for (int64_t i = 0; i < kBatch / 2; ++i) bits[half + i] = uint64_t{words[2 * i]} << 32 | words[2 * i + 1];
  }
  return bits;
}

// Uniform values in [0, 1) for a batch of elements, with every bit of the mantissa random.
// A float takes one word of the stream and a double two.
void unit_batch(float* units, RandomStream stream, int64_t first) {
  const auto words = random_words(stream, first / 4);
  for (int64_t i = 0; i < kBatch; ++i)
    units[i] = static_cast<float>(static_cast<int32_t>(words[i] >> 8)) * 0x1p-24F;
}

void unit_batch(double* units, RandomStream stream, int64_t first) {
  const auto bits = bits_batch(stream, first);
  for (int64_t i = 0; i < kBatch; ++i) units[i] = static_cast<double>(bits[i] >> 11) * 0x1p-53;
}

template <class Stored>
void uniform_kernel(Tensor& out, const Tensor& /*self*/, double from, double to, RandomStream stream) {
  using T = std::conditional_t<std::is_same_v<Stored, double>, double, float>;
  const auto low = static_cast<T>(from);
  const auto high = static_cast<T>(to);
  generate<Stored>(out, [=](Stored* values, int64_t first, int64_t count) {
    T units[kBatch];
    unit_batch(units, stream, first);
    for (int64_t i = 0; i < count; ++i) {
      // Rounding may reach `to`, which is outside the range.
      const Stored value = low + units[i] * (high - low);
      values[i] = value < Stored(high) ? value : Stored(low);
    }
  });
}

// Box and Muller: two uniform values give two normal ones.
template <class T>
void normal_kernel(Tensor& out, const Tensor& /*self*/, double mean, double deviation, RandomStream stream) {
  generate<T>(out, [=](T* values, int64_t first, int64_t count) {
    T units[kBatch];
    unit_batch(units, stream, first);
    const int64_t pairs = (count + 1) / 2;
    T logs[kBatch / 2];
    T cosines[kBatch / 2];
    T sines[kBatch / 2];
    for (int64_t i = 0; i < pairs; ++i) {
      logs[i] = 1 - units[2 * i];
      sines[i] = 2 * std::numbers::pi_v<T> * units[2 * i + 1];
    }
    const auto apply = [&](FormulaId formula, T* results, const T* arguments) {
      const void* inputs[3] = {arguments};
      formula_loop(formula, dtype_of<T>)(results, inputs, {}, pairs, 0);
    };
    apply(FormulaId::Log, logs, logs);
    apply(FormulaId::Cos, cosines, sines);
    apply(FormulaId::Sin, sines, sines);
    for (int64_t i = 0; i < pairs; ++i) {
      const T radius = static_cast<T>(deviation) * std::sqrt(-2 * logs[i]);
      units[2 * i] = radius * cosines[i];
      units[2 * i + 1] = radius * sines[i];
    }
    for (int64_t i = 0; i < count; ++i) values[i] = units[i] + static_cast<T>(mean);
  });
}

void random_integers_kernel(Tensor& out, const Tensor& /*self*/, int64_t low, int64_t high,
                            RandomStream stream) {
  const uint64_t range = static_cast<uint64_t>(high) - low;
  generate<int64_t>(out, [=](int64_t* values, int64_t first, int64_t count) {
    const auto bits = bits_batch(stream, first);
    for (int64_t i = 0; i < count; ++i) values[i] = low + static_cast<int64_t>(bits[i] % range);
  });
}

template <class T>
void dropout_kernel(Tensor& out, const Tensor& input, double p, RandomStream stream) {
  const Tensor x = contiguous(input, input.dtype());
  const auto threshold = static_cast<float>(p);
  const auto scale = static_cast<Wide<T>>(op::dropout_scale(p));
  generate<Wide<T>>(out, [=, inputs = elements<T>(x)](Wide<T>* values, int64_t first, int64_t count) {
    float units[kBatch];
    unit_batch(units, stream, first);
    for (int64_t i = 0; i < count; ++i)
      values[i] = inputs[first + i] * (static_cast<float>(units[i] >= threshold) * scale);
  });
}

template <class T>
void count_up(const Tensor& out, T start, T step) {
  generate<T>(out, [=](T* values, int64_t first, int64_t count) {
    // The offsets are 32-bit, which every CPU converts in vectors.
    const auto base = static_cast<T>(first);
    if constexpr (std::is_integral_v<T>) {
      for (T i = 0, value = start + base * step; i < count; ++i, value += step) values[i] = value;
    } else {
      for (int32_t i = 0; i < static_cast<int32_t>(count); ++i) values[i] = start + (base + i) * step;
    }
  });
}

void arange_kernel(Tensor& out, const Scalar& start, const Scalar& /*end*/, const Scalar& step,
                   Device /*device*/, Dtype dtype) {
  if (is_floating_point(dtype)) return count_up(out, start.toDouble(), step.toDouble());
  count_up(out, start.toLong(), step.toLong());
}

}  // namespace

void add_generating_kernels() {
  op::arange.add_kernel(kCPU, kAllDtypes, arange_kernel);
  op::uniform.add_kernel(kCPU, kFloat16, uniform_kernel<Half>)
      .add_kernel(kCPU, kBFloat16, uniform_kernel<BFloat16>)
      .add_kernel(kCPU, kFloat32, uniform_kernel<float>)
      .add_kernel(kCPU, kFloat64, uniform_kernel<double>);
  op::normal.add_kernel(kCPU, kComputedInFloat32, normal_kernel<float>)
      .add_kernel(kCPU, kFloat64, normal_kernel<double>);
  op::random_integers.add_kernel(kCPU, kAllDtypes, random_integers_kernel);
  for_each_floating([]<class T>() { op::dropout.add_kernel(kCPU, dtype_of<T>, dropout_kernel<T>); });
}

}  // namespace tenon::cpu
