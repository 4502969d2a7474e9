// Batch normalisation: one pass for the sums of each block, which are combined in double and in order, and
// one pass for the result.

#include <cmath>

#include "channel_blocks.h"
#include "simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "batch_norm_kernels.cpp"
#include <hwy/foreach_target.h>

#include "pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// Reads per-channel values for the pack at `at`, in either layout.
struct AcrossChannels {
  template <class At>
  HWY_INLINE Pack operator()(At at, const float* values) const {
    return at.load(values);
  }
};

struct WithinChannel {
  int64_t channel;
  template <class At>
  HWY_INLINE Pack operator()(At /*at*/, const float* values) const {
    return Pack(values[channel]);
  }
};

// Calls `body(at, offset of the row, channel reader)` over a block.
template <class Body>
HWY_INLINE void for_each_in_block(ChannelBlock block, const Body& body) {
  if (!block.across_channels) {
    for_each_pack(block.width,
                  [&](auto at) HWY_ATTR { body(at, block.offset, WithinChannel{block.channel}); });
    return;
  }
  for (int64_t r = 0; r < block.rows; ++r) {
    for_each_pack(block.width,
                  [&](auto at) HWY_ATTR { body(at, block.offset + r * block.width, AcrossChannels()); });
  }
}

// For each channel of the block: the sums of u and of u * (x - centre), where u is `dy`, or without one
// x - centre itself.
template <bool kWeighted>
HWY_INLINE void sum_block(ChannelBlock block, float* first, float* second, const float* x, const float* dy,
                          const float* centre) {
  const auto add = [&](auto at, int64_t row, Pack middle, Pack& sum, Pack& product) HWY_ATTR {
    const Pack deviation = at.within_row(at.load(x + row) - middle, Pack(0));
    const Pack u = kWeighted ? at.load(dy + row) : deviation;
    sum = sum + u;
    product = fma(u, deviation, product);
  };
  if (!block.across_channels) {
    const Pack middle(centre[block.channel]);
    // Short chains of additions keep the rounding small.
    constexpr int64_t kChain = 32 * kLanes;
    Pack sums(0);
    Pack products(0);
    for (int64_t done = 0; done < block.width; done += kChain) {
      Pack sum(0);
      Pack product(0);
      for_each_pack(std::min(kChain, block.width - done),
                    [&](auto at) HWY_ATTR { add(at, block.offset + done, middle, sum, product); });
      sums = sums + sum;
      products = products + product;
    }
    first[block.channel] = sum_of_lanes(sums);
    second[block.channel] = sum_of_lanes(products);
    return;
  }
  // A few rows at a time keep the sums in registers and still read memory in order.
  constexpr int64_t kRows = 8;
  for (int64_t top = 0; top < block.rows; top += kRows) {
    const int64_t bottom = std::min(top + kRows, block.rows);
    for_each_pack(block.width, [&](auto at) HWY_ATTR {
      const Pack middle = at.load(centre);
      Pack sum(0);
      Pack product(0);
      for (int64_t r = top; r < bottom; ++r) add(at, block.offset + r * block.width, middle, sum, product);
      at.store(first, top == 0 ? sum : sum + at.load(first));
      at.store(second, top == 0 ? product : product + at.load(second));
    });
  }
}

}  // namespace

void sum_deviations(const ChannelBlock& block, float* first, float* second, const float* x, const float* dy,
                    const float* centre) {
  dy ? sum_block<true>(block, first, second, x, dy, centre)
     : sum_block<false>(block, first, second, x, dy, centre);
}

void normalise(const ChannelBlock& block, float* y, const float* x, const float* mean, const float* scale,
               const float* shift) {
  for_each_in_block(block, [=](auto at, int64_t row, auto of) HWY_ATTR {
    at.store(y + row, fma(at.load(x + row) - of(at, mean), of(at, scale), of(at, shift)));
  });
}

void input_gradient(const ChannelBlock& block, float* dx, const float* dy, const float* x, const float* mean,
                    const float* scale, const float* slope, const float* shift) {
  for_each_in_block(block, [=](auto at, int64_t row, auto of) HWY_ATTR {
    const Pack correction = fma(at.load(x + row) - of(at, mean), of(at, slope), of(at, shift));
    at.store(dx + row, (at.load(dy + row) - correction) * of(at, scale));
  });
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(sum_deviations);
HWY_EXPORT(normalise);
HWY_EXPORT(input_gradient);

using PerChannel = std::vector<float>;

PerChannel per_channel(const Tensor& values, int64_t channels, float absent) {
  if (!values.defined()) return PerChannel(channels, absent);
  const Tensor dense = contiguous(values);
  return {elements(dense), elements(dense) + channels};
}

PerChannel scale_of(const Tensor& variance, const Tensor& weight, double eps) {
  PerChannel scale = per_channel(weight, variance.numel(), 1);
  const PerChannel variances = per_channel(variance, variance.numel(), 0);
  for (size_t c = 0; c < scale.size(); ++c) {
    scale[c] = static_cast<float>(scale[c] / std::sqrt(variances[c] + eps));
  }
  return scale;
}

// For each piece, a few rows of one value a channel.
class Partials {
 public:
  Partials(const ChannelBlocks& blocks, int64_t rows, int64_t channels)
      : values_(detail::allocate({blocks.pieces(), rows, round_up(channels, 16)}, kFloat32)) {}
  float* row(int64_t piece, int64_t row) const {
    return elements(values_) + piece * values_.strides()[0] + row * values_.strides()[1];
  }

 private:
  Tensor values_;
};

// Sums of squares cancel unless they are taken near the mean. Each block measures from the mean of its first
// few values, which is near enough and spares a pass.
void guess_centres(const ChannelBlock& block, const float* x, float* centres) {
  const int64_t count = std::min<int64_t>(8, block.across_channels ? block.rows : block.width);
  const int64_t channels = block.across_channels ? block.width : 1;
  float* __restrict centre = centres + block.channel;
  std::copy_n(x + block.offset, channels, centre);
  for (int64_t i = 1; i < count; ++i) {
    for (int64_t c = 0; c < channels; ++c) centre[c] += x[block.offset + i * channels + c];
  }
  for (int64_t c = 0; c < channels; ++c) centre[c] /= static_cast<float>(count);
}

void batch_statistics(const Tensor& x, MemoryFormat format, float* means, float* variances) {
  const ChannelBlocks blocks(x, format);
  const int64_t channels = x.size(1);
  const Partials partials(blocks, 3, channels);
  blocks.for_each([&](const ChannelBlock& block) {
    float* centres = partials.row(block.piece, 0);
    guess_centres(block, elements(x), centres);
    HWY_DYNAMIC_DISPATCH(sum_deviations)(block, partials.row(block.piece, 1), partials.row(block.piece, 2),
                                         elements(x), nullptr, centres);
  });

  // Move every piece's sums to the first piece's centre.
  std::vector<double> sums(channels);
  std::vector<double> squares(channels);
  const float* origin = partials.row(0, 0);
  for (int64_t piece = 0; piece < blocks.pieces(); ++piece) {
    const auto count = static_cast<double>(blocks.count(piece));
    const float* centres = partials.row(piece, 0);
    const float* first = partials.row(piece, 1);
    const float* second = partials.row(piece, 2);
    for (int64_t c = 0; c < channels; ++c) {
      const double distance = static_cast<double>(centres[c]) - origin[c];
      sums[c] += first[c] + count * distance;
      squares[c] += second[c] + distance * (2.0 * first[c] + count * distance);
    }
  }
  const double count = static_cast<double>(x.numel()) / static_cast<double>(channels);
  for (int64_t c = 0; c < channels; ++c) {
    const double drift = sums[c] / count;
    means[c] = static_cast<float>(origin[c] + drift);
    variances[c] = static_cast<float>(std::max(squares[c] / count - drift * drift, 0.0));
  }
}

void inference_kernel(Tensor& out, const Tensor& input, const Tensor& mean, const Tensor& variance,
                      const OptionalTensor& weight, const OptionalTensor& bias, double eps) {
  const MemoryFormat format = out.suggest_memory_format();
  write_staged(out, format, kFloat32, [&](const Tensor& y) {
    const Tensor x = staged(input, format, kFloat32);
    const PerChannel means = per_channel(mean, x.size(1), 0);
    const PerChannel scale = scale_of(variance, weight, eps);
    const PerChannel shift = per_channel(bias, x.size(1), 0);
    ChannelBlocks(x, format).for_each([&](const ChannelBlock& block) {
      HWY_DYNAMIC_DISPATCH(normalise)(block, elements(y), elements(x), means.data(), scale.data(),
                                      shift.data());
    });
  });
}

void training_kernel(op::TensorTriple& out, const Tensor& input, const OptionalTensor& weight,
                     const OptionalTensor& bias, double eps) {
  auto& [y, mean, variance] = out;
  if (input.numel() == 0) {
    for (const Tensor& statistic : {mean, variance}) detail::fill_elements(statistic, NAN);
    return;
  }
  const MemoryFormat format = y.suggest_memory_format();
  const Tensor x = staged(input, format, kFloat32);
  batch_statistics(x, format, elements(mean), elements(variance));
  inference_kernel(y, x, mean, variance, weight, bias, eps);
}

void backward_kernel(op::TensorTriple& out, const Tensor& grad, const Tensor& input, const Tensor& mean,
                     const Tensor& variance, const OptionalTensor& weight, double eps) {
  const auto& [input_grad, weight_grad, bias_grad] = out;
  if (input.numel() == 0) {
    for (const Tensor& sum : {weight_grad, bias_grad}) detail::fill_elements(sum, 0);
    return;
  }
  const MemoryFormat format = input_grad.suggest_memory_format();
  const Tensor x = staged(input, format, kFloat32);
  const Tensor dy = staged(grad, format, kFloat32);
  const int64_t channels = x.size(1);
  const PerChannel means = per_channel(mean, channels, 0);
  const ChannelBlocks blocks(x, format);
  const Partials partials(blocks, 2, channels);
  blocks.for_each([&](const ChannelBlock& block) {
    HWY_DYNAMIC_DISPATCH(sum_deviations)(block, partials.row(block.piece, 0), partials.row(block.piece, 1),
                                         elements(x), elements(dy), means.data());
  });

  std::vector<double> sums(channels);
  std::vector<double> products(channels);
  for (int64_t piece = 0; piece < blocks.pieces(); ++piece) {
    const float* first = partials.row(piece, 0);
    const float* second = partials.row(piece, 1);
    for (int64_t c = 0; c < channels; ++c) {
      sums[c] += first[c];
      products[c] += second[c];
    }
  }
  const double count = static_cast<double>(x.numel()) / static_cast<double>(channels);
  const PerChannel inverse_deviation = scale_of(variance, {}, eps);
  PerChannel slope(channels);
  PerChannel shift(channels);
  for (int64_t c = 0; c < channels; ++c) {
    elements(bias_grad)[c] = static_cast<float>(sums[c]);
    elements(weight_grad)[c] = static_cast<float>(products[c] * inverse_deviation[c]);
    slope[c] = static_cast<float>(products[c] / count * inverse_deviation[c] * inverse_deviation[c]);
    shift[c] = static_cast<float>(sums[c] / count);
  }

  const PerChannel scale = scale_of(variance, weight, eps);
  write_staged(input_grad, format, kFloat32, [&](const Tensor& dx) {
    blocks.for_each([&](const ChannelBlock& block) {
      HWY_DYNAMIC_DISPATCH(input_gradient)(block, elements(dx), elements(dy), elements(x), means.data(),
                                           scale.data(), slope.data(), shift.data());
    });
  });
}

}  // namespace

void add_batch_norm_kernels() {
  op::batch_norm_inference.add_kernel(kCPU, kComputedInFloat32, inference_kernel);
  op::batch_norm_training.add_kernel(kCPU, kComputedInFloat32, training_kernel);
  op::batch_norm_backward.add_kernel(kCPU, kComputedInFloat32, backward_kernel);
}

}  // namespace tenon::cpu
#endif
