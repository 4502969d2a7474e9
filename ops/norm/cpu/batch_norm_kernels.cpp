// Batch and group normalisation: one pass for the statistics, and one for the result. Both normalise groups
// of channels within slabs of samples. Batch norm has one slab, and a group for each channel.

#include <cmath>

#include "channel_loops.h"
#include "channel_moments.h"
#include "in_float64.h"
#include "ops/convolution/cpu/convolution.h"
#include "ops/norm/ops.h"
#include "ops/pooling/ops.h"
#include "pooled_norm.h"

namespace tenon::cpu {
namespace {

// One value for each channel of each slab. T is float or double throughout this file.
template <class T>
using PerChannel = std::vector<T>;

// From values [C] that the slabs share.
template <class T>
PerChannel<T> from_channels(const Tensor& values, const ChannelBlocks& blocks, T absent) {
  PerChannel<T> spread(blocks.slabs() * blocks.channels(), absent);
  if (!values.defined()) return spread;
  const Tensor dense = contiguous(values, dtype_of<T>);
  for (int64_t slab = 0; slab < blocks.slabs(); ++slab) {
    std::copy_n(elements<T>(dense), blocks.channels(), spread.data() + slab * blocks.channels());
  }
  return spread;
}

// From one value for each group of each slab.
template <class T>
PerChannel<T> from_groups(const Tensor& values, const ChannelBlocks& blocks) {
  const Tensor dense = contiguous(values, dtype_of<T>);
  const ArrayRef<T> groups(elements<T>(dense), dense.numel());
  PerChannel<T> spread(blocks.slabs() * blocks.channels());
  const size_t group_size = spread.size() / groups.size();
  for (size_t g = 0; g < groups.size(); ++g) std::fill_n(&spread[g * group_size], group_size, groups[g]);
  return spread;
}

template <class T>
PerChannel<T> scale_of(const Tensor& variance, const Tensor& weight, const ChannelBlocks& blocks,
                       double eps) {
  PerChannel<T> scale = from_channels<T>(weight, blocks, 1);
  const PerChannel<T> variances = from_groups<T>(variance, blocks);
  for (size_t c = 0; c < scale.size(); ++c) {
    scale[c] = static_cast<T>(scale[c] / std::sqrt(variances[c] + eps));
  }
  return scale;
}

// Of each group of each slab.
std::vector<Moments> find_statistics(const Tensor& x, const ChannelBlocks& blocks, int64_t groups) {
  ChannelMoments moments(blocks.slabs() * blocks.pieces(), blocks.channels(), x.dtype());
  blocks.for_each([&](const ChannelBlock& block) { moments.add(block, elements<char>(x)); });
  const int64_t group_size = blocks.channels() / groups;
  std::vector<Moments> statistics;
  for (int64_t slab = 0; slab < blocks.slabs(); ++slab) {
    const std::vector<Moments> channels =
        moments.of_channels({slab * blocks.pieces(), (slab + 1) * blocks.pieces()});
    for (int64_t g = 0; g < groups; ++g)
      statistics.push_back(pooled(ArrayRef<Moments>(&channels[g * group_size], group_size)));
  }
  return statistics;
}

template <class T>
void write_statistics(const Tensor& mean, const Tensor& variance, const std::vector<Moments>& exact) {
  for (int64_t i = 0; i < mean.numel(); ++i) {
    elements<T>(mean)[i] = exact.empty() ? NAN : static_cast<T>(exact[i].mean);
    elements<T>(variance)[i] = exact.empty() ? NAN : static_cast<T>(exact[i].variance);
  }
}

// What each channel's mean lost in becoming a T. It matters where the mean dwarfs the spread.
template <class T>
std::vector<double> rounding_of(const PerChannel<T>& means, const std::vector<Moments>& exact) {
  std::vector<double> lost(means.size());
  for (size_t c = 0; !exact.empty() && c < means.size(); ++c)
    lost[c] = exact[c / (means.size() / exact.size())].mean - means[c];
  return lost;
}

// Statistics are [C] for batch norm, and [N, groups] for group norm.
bool is_of_groups(const Tensor& statistic) { return statistic.dim() == 2; }
int64_t slabs_of(const Tensor& statistic) { return is_of_groups(statistic) ? statistic.size(0) : 1; }

// A forward and its backward make the same one, so they agree on where the ReLU gave 0.
template <class T>
struct Norm {
  Norm(const ChannelBlocks& blocks, const Tensor& mean, const Tensor& variance, const Tensor& weight,
       const Tensor& bias, double eps, bool rectified)
      : means(from_groups<T>(mean, blocks)),
        scale(scale_of<T>(variance, weight, blocks, eps)),
        shift(from_channels<T>(bias, blocks, 0)),
        rectified(rectified) {}

  Normalisation of(const ChannelBlock& block) const {
    return {&means[block.first_value], &scale[block.first_value], &shift[block.first_value], rectified};
  }

  PerChannel<T> means;
  PerChannel<T> scale;
  PerChannel<T> shift;
  bool rectified;
};

template <class T>
void normalise_all(const Tensor& out, const Tensor& input, const Tensor& mean, const Tensor& variance,
                   const Tensor& weight, const Tensor& bias, double eps, const std::vector<Moments>& exact,
                   bool rectified = false) {
  const MemoryFormat format = out.suggest_memory_format();
  write_staged(out, format, out.dtype(), [&](const Tensor& y) {
    const Tensor x = staged(input, format, input.dtype());
    const ChannelBlocks blocks(x, format, slabs_of(mean));
    Norm<T> norm(blocks, mean, variance, weight, bias, eps, rectified);
    const std::vector<double> lost = rounding_of(norm.means, exact);
    for (size_t c = 0; c < lost.size(); ++c)
      norm.shift[c] -= lost[c] == 0 ? 0 : static_cast<T>(lost[c] * norm.scale[c]);
    blocks.for_each([&](const ChannelBlock& block) {
      normalise(block, elements<char>(y), elements<char>(x), norm.of(block));
    });
  });
}

template <class T>
void inference_kernel(Tensor& out, const Tensor& input, const Tensor& mean, const Tensor& variance,
                      const OptionalTensor& weight, const OptionalTensor& bias, double eps) {
  normalise_all<T>(out, input, mean, variance, weight, bias, eps, {});
}

template <class T>
void training_kernel(op::TensorTriple& out, const Tensor& input, const OptionalTensor& weight,
                     const OptionalTensor& bias, double eps) {
  auto& [y, mean, variance] = out;
  if (input.numel() == 0) return write_statistics<T>(mean, variance, {});
  const MemoryFormat format = y.suggest_memory_format();
  const Tensor x = staged(input, format, input.dtype());
  const std::vector<Moments> exact =
      find_statistics(x, ChannelBlocks(x, format, slabs_of(mean)), mean.size(-1));
  write_statistics<T>(mean, variance, exact);
  if (are_in_safe_range<T>(mean, variance, eps))
    return normalise_all<T>(y, x, mean, variance, weight, bias, eps, exact);
  is_of_groups(mean)
      ? compute_in_float64({y, mean, variance}, op::group_norm.entry(), {x, mean.size(1), weight, bias, eps})
      : compute_in_float64({y, mean, variance}, op::batch_norm_training.entry(), {x, weight, bias, eps});
}

void pooling_kernel(Tensor& out, const Tensor& input, const Tensor& mean, const Tensor& variance,
                    const OptionalTensor& weight, const OptionalTensor& bias, double eps, int64_t pool) {
  write_staged(out, MemoryFormat::ChannelsLast, kFloat32, [&](const Tensor& y) {
    const Tensor x = channels_last(input);
    const Norm<float> norm(ChannelBlocks(x, MemoryFormat::ChannelsLast), mean, variance, weight, bias, eps,
                           true);
    PooledNorm(Images(x), Images(y), pool, norm.of({})).forward();
  });
}

template <class T>
void convolution_kernel(op::TensorQuad& out, const Tensor& input, const Tensor& weight,
                        const OptionalTensor& bias, const OptionalTensor& norm_weight,
                        const OptionalTensor& norm_bias, const Window& window, int64_t groups, double eps,
                        bool relu, int64_t pool) {
  const auto& [y, convolved, mean, variance] = out;
  std::vector<Moments> statistics;
  if (convolved.numel() > 0) {
    // A part of the output is the piece that has the number of its first row.
    const int64_t all_rows = convolved.size(0) * convolved.size(2);
    ChannelMoments moments(all_rows, convolved.size(1), convolved.dtype());
    convolve(convolved, input, weight, bias, window, groups,
             [&](const Images& part, Span rows, Span channels) {
               moments.add({part.dtype, channels.begin, rows.size() * part.width, channels.size(),
                            part.channels, true, channels.begin, rows.begin},
                           part.pixels(0, rows.begin, 0).data);
             });
    statistics = moments.of_channels({0, all_rows});
  }
  write_statistics<T>(mean, variance, statistics);
  if (y.numel() > 0 && !are_in_safe_range<T>(mean, variance, eps)) {
    const Tensor normalised = empty_like(convolved);
    compute_in_float64({normalised, mean, variance}, op::batch_norm_training.entry(),
                       {convolved, norm_weight, norm_bias, eps});
    return detail::copy_elements(y, relu ? max_pool2d(normalised.relu_(), pool) : normalised);
  }
  if (pool > 1 && y.dtype() == kFloat32)
    return pooling_kernel(std::get<0>(out), convolved, mean, variance, norm_weight, norm_bias, eps, pool);
  const Tensor normalised = pool == 1 ? y : empty_like(convolved);
  normalise_all<T>(normalised, convolved, mean, variance, norm_weight, norm_bias, eps, {}, relu);
  if (pool > 1) detail::copy_elements(y, max_pool2d(normalised, pool));
}

template <class T>
void group_kernel(op::TensorTriple& out, const Tensor& input, int64_t /*groups*/,
                  const OptionalTensor& weight, const OptionalTensor& bias, double eps) {
  training_kernel<T>(out, input, weight, bias, eps);
}

template <class T>
Partials sums_of_blocks(const ChannelBlocks& blocks, const void* x, const void* dy, const Norm<T>& norm) {
  Partials partials(blocks.slabs() * blocks.pieces(), 2, blocks.channels(), dtype_of<T>);
  blocks.for_each([&](const ChannelBlock& block) {
    sum_gradients(block, partials.row(block.piece, 0), partials.row(block.piece, 1), x, dy, norm.of(block));
  });
  return partials;
}

// For each channel of each slab, the sums of dy and of dy * (x - mean).
template <class T>
struct GradientSums {
  GradientSums(const ChannelBlocks& blocks, const Partials& partials)
      : plain(blocks.slabs() * blocks.channels()), products(plain.size()) {
    const int64_t channels = blocks.channels();
    for (int64_t piece = 0; piece < partials.pieces(); ++piece) {
      const int64_t start = piece / (partials.pieces() / blocks.slabs()) * channels;
      const T* first = partials.row<T>(piece, 0);
      const T* second = partials.row<T>(piece, 1);
      for (int64_t c = 0; c < channels; ++c) {
        plain[start + c] += first[c];
        products[start + c] += second[c];
      }
    }
  }

  std::vector<double> plain;
  std::vector<double> products;
};

template <class T>
void find_gradients(op::TensorTriple& out, const Tensor& grad, const Tensor& input, const Tensor& mean,
                    const Tensor& variance, const Tensor& weight, const Tensor& bias, double eps,
                    bool rectified, int64_t pool) {
  const auto& [input_grad, weight_grad, bias_grad] = out;
  if (input.numel() == 0) {
    for (const Tensor& sum : {weight_grad, bias_grad}) detail::fill_elements(sum, 0);
    return;
  }
  if (!are_in_safe_range<T>(mean, variance, eps)) {
    const std::vector<Tensor> outputs = {input_grad, weight_grad, bias_grad};
    if (rectified)
      return compute_in_float64(outputs, op::batch_norm_relu_backward.entry(),
                                {grad, input, mean, variance, weight, bias, eps, pool});
    return compute_in_float64(
        outputs, (is_of_groups(mean) ? op::group_norm_backward : op::batch_norm_backward).entry(),
        {grad, input, mean, variance, weight, eps});
  }
  const MemoryFormat format = pool > 1 ? MemoryFormat::ChannelsLast : input_grad.suggest_memory_format();
  const Tensor x = staged(input, format, input.dtype());
  const Tensor dy = staged(grad, format, grad.dtype());
  const ChannelBlocks blocks(x, format, slabs_of(mean));
  const Norm<T> norm(blocks, mean, variance, weight, bias, eps, rectified);
  const PerChannel<T>& means = norm.means;
  const PerChannel<T> inverse_deviation = scale_of<T>(variance, {}, blocks, eps);
  std::optional<PooledNorm> pooled;
  if (pool > 1) pooled.emplace(Images(x), Images(dy), pool, norm.of({}));
  GradientSums<T> sums(blocks, pooled ? pooled->gradient_sums()
                                      : sums_of_blocks(blocks, elements<char>(x), elements<char>(dy), norm));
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
    elements<T>(weight_grad)[c] = static_cast<T>(of_weight);
    elements<T>(bias_grad)[c] = static_cast<T>(of_bias);
  }

  // dx = dy * scale - (x - mean) * slope - shift, where a group shares the last two.
  const PerChannel<T>& scale = norm.scale;
  PerChannel<T> slope(means.size());
  PerChannel<T> shift(means.size());
  const int64_t group_size = blocks.channels() / mean.size(-1);
  const auto count = static_cast<double>(blocks.count() * group_size);
  for (int64_t first = 0; first < std::ssize(means); first += group_size) {
    double plain = 0;
    double products = 0;
    for (int64_t i = first; i < first + group_size; ++i) {
      plain += sums.plain[i] * scale[i];
      products += sums.products[i] * scale[i] * inverse_deviation[i] * inverse_deviation[i];
    }
    std::fill_n(&slope[first], group_size, static_cast<T>(products / count));
    std::fill_n(&shift[first], group_size,
                static_cast<T>((far_from_zero ? plain - lost[first] * products : plain) / count));
  }
  write_staged(input_grad, format, input.dtype(), [&](const Tensor& dx) {
    if constexpr (std::is_same_v<T, float>) {
      if (pooled) return pooled->input_gradient(elements(dx), slope.data(), shift.data());
    }
    blocks.for_each([&](const ChannelBlock& block) {
      const int64_t first = block.first_value;
      input_gradient(block, elements<char>(dx), elements<char>(dy), elements<char>(x), norm.of(block),
                     &slope[first], &shift[first]);
    });
  });
}

template <class T>
void backward_kernel(op::TensorTriple& out, const Tensor& grad, const Tensor& input, const Tensor& mean,
                     const Tensor& variance, const OptionalTensor& weight, double eps) {
  find_gradients<T>(out, grad, input, mean, variance, weight, {}, eps, false, 1);
}

template <class T>
void relu_backward_kernel(op::TensorTriple& out, const Tensor& grad, const Tensor& input, const Tensor& mean,
                          const Tensor& variance, const OptionalTensor& weight, const OptionalTensor& bias,
                          double eps, int64_t pool) {
  if (pool == 1 || input.dtype() == kFloat32 || !are_in_safe_range<T>(mean, variance, eps))
    return find_gradients<T>(out, grad, input, mean, variance, weight, bias, eps, true, pool);
  // The winners of the pooling are those among the norm's rounded results.
  const Tensor normalised = empty_like(input);
  normalise_all<T>(normalised, input, mean, variance, weight, bias, eps, {}, true);
  const Window window = Window::for_pooling(pool, {}, 0, 1, false);
  const Tensor spread =
      op::max_pool2d_backward(grad, std::get<1>(op::max_pool2d(normalised, window)), input.sizes(), window);
  find_gradients<T>(out, spread, input, mean, variance, weight, bias, eps, true, 1);
}

template <class T>
void add_kernels(DtypeSet dtypes) {
  op::batch_norm_inference.add_kernel(kCPU, dtypes, inference_kernel<T>);
  op::batch_norm_training.add_kernel(kCPU, dtypes, training_kernel<T>);
  op::batch_norm_backward.add_kernel(kCPU, dtypes, backward_kernel<T>);
  op::conv2d_batch_norm.add_kernel(kCPU, dtypes, convolution_kernel<T>);
  op::batch_norm_relu_backward.add_kernel(kCPU, dtypes, relu_backward_kernel<T>);
  op::group_norm.add_kernel(kCPU, dtypes, group_kernel<T>);
  op::group_norm_backward.add_kernel(kCPU, dtypes, backward_kernel<T>);
}

}  // namespace

void add_batch_norm_kernels() {
  add_kernels<float>(kComputedInFloat32);
  add_kernels<double>(kFloat64);
  op::batch_norm_relu_pool.add_kernel(kCPU, kFloat32, pooling_kernel);
}

}  // namespace tenon::cpu
