// Batch and group normalisation: one pass for the sums of each block, which are combined in double and in
// order, and one pass for the result. Both normalise groups of channels within slabs of samples. Batch norm
// has one slab, and a group for each channel.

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
    at.store(dx + row, fma(at.load(dy + row), of(at, scale), -correction));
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

// One value for each channel of each slab.
using PerChannel = std::vector<float>;

// From values [C] that the slabs share.
PerChannel from_channels(const Tensor& values, const ChannelBlocks& blocks, float absent) {
  PerChannel spread(blocks.slabs() * blocks.channels(), absent);
  if (!values.defined()) return spread;
  const Tensor dense = contiguous(values);
  for (int64_t slab = 0; slab < blocks.slabs(); ++slab) {
    std::copy_n(elements(dense), blocks.channels(), spread.data() + slab * blocks.channels());
  }
  return spread;
}

// From one value for each group of each slab.
PerChannel from_groups(const Tensor& values, const ChannelBlocks& blocks) {
  const Tensor dense = contiguous(values);
  const ArrayRef<float> groups(elements(dense), dense.numel());
  PerChannel spread(blocks.slabs() * blocks.channels());
  const size_t group_size = spread.size() / groups.size();
  for (size_t g = 0; g < groups.size(); ++g) std::fill_n(&spread[g * group_size], group_size, groups[g]);
  return spread;
}

PerChannel scale_of(const Tensor& variance, const Tensor& weight, const ChannelBlocks& blocks, double eps) {
  PerChannel scale = from_channels(weight, blocks, 1);
  const PerChannel variances = from_groups(variance, blocks);
  for (size_t c = 0; c < scale.size(); ++c) {
    scale[c] = static_cast<float>(scale[c] / std::sqrt(variances[c] + eps));
  }
  return scale;
}

// For each piece, a few rows of one value a channel.
class Partials {
 public:
  Partials(const ChannelBlocks& blocks, int64_t rows)
      : values_(detail::allocate({blocks.slabs() * blocks.pieces(), rows, round_up(blocks.channels(), 16)},
                                 kFloat32)) {}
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

struct Moments {
  double mean = 0;
  double variance = 0;
};

// Of each channel of a slab. Every piece's sums move to the first piece's centre.
std::vector<Moments> channel_moments(const ChannelBlocks& blocks, const Partials& partials, int64_t slab) {
  const int64_t channels = blocks.channels();
  std::vector<double> sums(channels);
  std::vector<double> squares(channels);
  const float* origin = partials.row(slab * blocks.pieces(), 0);
  for (int64_t piece = slab * blocks.pieces(); piece < (slab + 1) * blocks.pieces(); ++piece) {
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
  const auto count = static_cast<double>(blocks.count());
  std::vector<Moments> moments(channels);
  for (int64_t c = 0; c < channels; ++c) {
    const double drift = sums[c] / count;
    moments[c] = {origin[c] + drift, std::max(squares[c] / count - drift * drift, 0.0)};
  }
  return moments;
}

Moments pooled(ArrayRef<Moments> channels) {
  const double share = 1 / static_cast<double>(channels.size());
  Moments group;
  for (const Moments& channel : channels) group.mean += share * channel.mean;
  for (const Moments& channel : channels) {
    const double distance = channel.mean - group.mean;
    group.variance += share * (channel.variance + distance * distance);
  }
  return group;
}

// Of each group of each slab.
std::vector<Moments> find_statistics(const Tensor& x, const ChannelBlocks& blocks, int64_t groups) {
  const Partials partials(blocks, 3);
  blocks.for_each([&](const ChannelBlock& block) {
    float* centres = partials.row(block.piece, 0);
    guess_centres(block, elements(x), centres);
    HWY_DYNAMIC_DISPATCH(sum_deviations)(block, partials.row(block.piece, 1), partials.row(block.piece, 2),
                                         elements(x), nullptr, centres);
  });
  const int64_t group_size = blocks.channels() / groups;
  std::vector<Moments> statistics;
  for (int64_t slab = 0; slab < blocks.slabs(); ++slab) {
    const std::vector<Moments> channels = channel_moments(blocks, partials, slab);
    for (int64_t g = 0; g < groups; ++g)
      statistics.push_back(pooled(ArrayRef<Moments>(&channels[g * group_size], group_size)));
  }
  return statistics;
}

// What each channel's mean lost in becoming a float. It matters where the mean dwarfs the spread.
std::vector<double> rounding_of(const PerChannel& means, const std::vector<Moments>& exact) {
  std::vector<double> lost(means.size());
  for (size_t c = 0; !exact.empty() && c < means.size(); ++c)
    lost[c] = exact[c / (means.size() / exact.size())].mean - means[c];
  return lost;
}

// Statistics are [C] for batch norm, and [N, groups] for group norm.
int64_t slabs_of(const Tensor& statistic) { return statistic.dim() == 2 ? statistic.size(0) : 1; }

void normalise_all(const Tensor& out, const Tensor& input, const Tensor& mean, const Tensor& variance,
                   const Tensor& weight, const Tensor& bias, double eps, const std::vector<Moments>& exact) {
  const MemoryFormat format = out.suggest_memory_format();
  write_staged(out, format, kFloat32, [&](const Tensor& y) {
    const Tensor x = staged(input, format, kFloat32);
    const ChannelBlocks blocks(x, format, slabs_of(mean));
    const PerChannel means = from_groups(mean, blocks);
    const PerChannel scale = scale_of(variance, weight, blocks, eps);
    const std::vector<double> lost = rounding_of(means, exact);
    PerChannel shift = from_channels(bias, blocks, 0);
    for (size_t c = 0; c < shift.size(); ++c)
      shift[c] -= lost[c] == 0 ? 0 : static_cast<float>(lost[c] * scale[c]);
    blocks.for_each([&](const ChannelBlock& block) {
      const int64_t first = block.first_value;
      HWY_DYNAMIC_DISPATCH(normalise)(block, elements(y), elements(x), &means[first], &scale[first],
                                      &shift[first]);
    });
  });
}

void inference_kernel(Tensor& out, const Tensor& input, const Tensor& mean, const Tensor& variance,
                      const OptionalTensor& weight, const OptionalTensor& bias, double eps) {
  normalise_all(out, input, mean, variance, weight, bias, eps, {});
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
  const std::vector<Moments> exact =
      find_statistics(x, ChannelBlocks(x, format, slabs_of(mean)), mean.size(-1));
  for (size_t i = 0; i < exact.size(); ++i) {
    elements(mean)[i] = static_cast<float>(exact[i].mean);
    elements(variance)[i] = static_cast<float>(exact[i].variance);
  }
  normalise_all(y, x, mean, variance, weight, bias, eps, exact);
}

void group_kernel(op::TensorTriple& out, const Tensor& input, int64_t /*groups*/,
                  const OptionalTensor& weight, const OptionalTensor& bias, double eps) {
  training_kernel(out, input, weight, bias, eps);
}

// For each channel of each slab, the sums of dy and of dy * (x - mean).
struct GradientSums {
  GradientSums(const ChannelBlocks& blocks, const float* x, const float* dy, const PerChannel& means)
      : plain(means.size()), products(means.size()) {
    const Partials partials(blocks, 2);
    blocks.for_each([&](const ChannelBlock& block) {
      HWY_DYNAMIC_DISPATCH(sum_deviations)(block, partials.row(block.piece, 0), partials.row(block.piece, 1),
                                           x, dy, &means[block.first_value]);
    });
    const int64_t channels = blocks.channels();
    for (int64_t piece = 0; piece < blocks.slabs() * blocks.pieces(); ++piece) {
      const int64_t start = piece / blocks.pieces() * channels;
      const float* first = partials.row(piece, 0);
      const float* second = partials.row(piece, 1);
      for (int64_t c = 0; c < channels; ++c) {
        plain[start + c] += first[c];
        products[start + c] += second[c];
      }
    }
  }

  std::vector<double> plain;
  std::vector<double> products;
};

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
  const ChannelBlocks blocks(x, format, slabs_of(mean));
  const PerChannel means = from_groups(mean, blocks);
  const PerChannel inverse_deviation = scale_of(variance, {}, blocks, eps);
  GradientSums sums(blocks, elements(x), elements(dy), means);
  // Finding the exact means again costs a pass, so it is done only where their rounding would show.
  bool far_from_zero = false;
  for (size_t c = 0; c < means.size(); ++c) far_from_zero |= std::abs(means[c]) * inverse_deviation[c] > 32;
  const std::vector<double> lost =
      rounding_of(means, far_from_zero ? find_statistics(x, blocks, mean.size(-1)) : std::vector<Moments>());
  for (size_t c = 0; far_from_zero && c < means.size(); ++c) sums.products[c] -= lost[c] * sums.plain[c];

  for (int64_t c = 0; c < blocks.channels(); ++c) {
    double of_weight = 0;
    double of_bias = 0;
    for (int64_t i = c; i < std::ssize(means); i += blocks.channels()) {
      of_weight += sums.products[i] * inverse_deviation[i];
      of_bias += sums.plain[i];
    }
    elements(weight_grad)[c] = static_cast<float>(of_weight);
    elements(bias_grad)[c] = static_cast<float>(of_bias);
  }

  // dx = dy * scale - (x - mean) * slope - shift, where a group shares the last two.
  const PerChannel scale = scale_of(variance, weight, blocks, eps);
  PerChannel slope(means.size());
  PerChannel shift(means.size());
  const int64_t group_size = blocks.channels() / mean.size(-1);
  const auto count = static_cast<double>(blocks.count() * group_size);
  for (int64_t first = 0; first < std::ssize(means); first += group_size) {
    double plain = 0;
    double products = 0;
    for (int64_t i = first; i < first + group_size; ++i) {
      plain += sums.plain[i] * scale[i];
      products += sums.products[i] * scale[i] * inverse_deviation[i] * inverse_deviation[i];
    }
    std::fill_n(&slope[first], group_size, static_cast<float>(products / count));
    std::fill_n(&shift[first], group_size,
                static_cast<float>((far_from_zero ? plain - lost[first] * products : plain) / count));
  }
  write_staged(input_grad, format, kFloat32, [&](const Tensor& dx) {
    blocks.for_each([&](const ChannelBlock& block) {
      const int64_t first = block.first_value;
      HWY_DYNAMIC_DISPATCH(input_gradient)(block, elements(dx), elements(dy), elements(x), &means[first],
                                           &scale[first], &slope[first], &shift[first]);
    });
  });
}

}  // namespace

void add_batch_norm_kernels() {
  op::batch_norm_inference.add_kernel(kCPU, kComputedInFloat32, inference_kernel);
  op::batch_norm_training.add_kernel(kCPU, kComputedInFloat32, training_kernel);
  op::batch_norm_backward.add_kernel(kCPU, kComputedInFloat32, backward_kernel);
  op::group_norm.add_kernel(kCPU, kComputedInFloat32, group_kernel);
  op::group_norm_backward.add_kernel(kCPU, kComputedInFloat32, backward_kernel);
}

}  // namespace tenon::cpu
#endif
