#include <algorithm>
#include <cmath>

#include "launchers.h"
#include "ops/convolution/cuda/convolution.h"
#include "ops/norm/ops.h"

namespace tenon::cuda {
namespace {

// Holds the tensors that a launch was staged through, until it is queued.
class Staging {
 public:
  explicit Staging(const Tensor& input) : input_(input) {}

  Array like_input(const Tensor& tensor, MemoryFormat format) {
    return keep(staged(tensor, format, input_.dtype()));
  }
  Array widened(const Tensor& tensor) { return keep(contiguous(tensor, detail::widened(input_.dtype()))); }
  Array scratch(IntArrayRef sizes) { return keep(input_.new_empty(sizes, detail::widened(input_.dtype()))); }

  // Enough pieces to fill a GPU, each of at least 128 elements. Unless the channels are innermost, a piece of
  // one channel has a whole block to keep busy.
  Tensor sums_for(ChannelSums& job, int64_t most_pieces = 1024) const {
    const int64_t least = job.shape.inner == 1 ? 128 : 8192;
    job.pieces = std::clamp<int64_t>(
        std::min(job.shape.outer * job.shape.inner / least, 65536 / job.shape.channels), 1, most_pieces);
    Tensor sums = input_.new_empty({job.pieces, 3, job.shape.channels}, kFloat64);
    job.sums = pointer_to<double>(sums);
    return sums;
  }

 private:
  Array keep(const Tensor& tensor) {
    kept_.push_back(tensor);
    return array_of(tensor);
  }

  const Tensor& input_;
  detail::SmallVector<Tensor, 8> kept_;
};

RowNorm row_job(Staging& staging, const Tensor& out, const Tensor& input, int64_t rank, const Tensor& weight,
                double eps, bool centred) {
  const int64_t length = detail::checked_numel(input.sizes().slice(input.dim() - rank));
  return {.out = array_of(out),
          .input = staging.like_input(input, MemoryFormat::Contiguous),
          .weight = staging.widened(weight),
          .rows = input.numel() / length,
          .length = length,
          .eps = eps,
          .centred = centred};
}

template <bool kCentred>
void row_norm_kernel(Tensor& out, const Tensor& input, int64_t rank, const OptionalTensor& weight,
                     const OptionalTensor& bias, double eps) {
  if (out.numel() == 0) return;
  Staging staging(input);
  RowNorm job = row_job(staging, out, input, rank, weight, eps, kCentred);
  job.bias = staging.widened(bias);
  fits_in_registers(job) ? launch_row_norm_in_registers(job) : launch_row_norm(job);
}

// These two run the backward pass. If `affine`, they return the gradients of the weight and of the bias.
std::vector<Tensor> differentiate_in_registers(RowNorm job, const Tensor& input, bool affine) {
  // Enough blocks to fill a GPU, whose partial gradients stay small beside the input.
  job.pieces =
      std::min(detail::ceil_div(job.rows, 4), (int64_t{1} << 20) / std::max<int64_t>(job.length, 256));
  const Tensor by_piece = affine ? input.new_empty({job.pieces, 2, job.length}, kFloat32) : Tensor();
  job.partial_gradients = array_of(by_piece);
  launch_row_norm_in_registers(job);
  return affine ? by_piece.sum(0).unbind() : std::vector<Tensor>();
}

std::vector<Tensor> differentiate_any_rows(RowNorm job, Staging& staging, bool affine) {
  if (affine) job.statistics = staging.scratch({job.rows, 3});
  launch_row_norm(job);
  if (!affine) return {};
  ChannelSums columns{.shape = {job.rows, job.length, 1},
                      .input = job.input,
                      .grad = job.grad,
                      .row_statistics = job.statistics};
  const Tensor by_piece = staging.sums_for(columns);
  launch_channel_sums(columns);
  const Tensor sums = by_piece.sum(0);
  return {sums[1], sums[0]};
}

template <bool kCentred>
void row_norm_backward_kernel(std::vector<Tensor>& out, const Tensor& grad, const Tensor& input, int64_t rank,
                              const OptionalTensor& weight, double eps, bool affine) {
  if (input.numel() == 0) {
    for (const Tensor& gradient : out) detail::fill_elements(gradient, 0);
    return;
  }
  Staging staging(input);
  RowNorm job = row_job(staging, out[0], input, rank, weight, eps, kCentred);
  job.grad = staging.like_input(grad, MemoryFormat::Contiguous);
  const std::vector<Tensor> gradients = fits_in_registers(job)
                                            ? differentiate_in_registers(job, input, affine)
                                            : differentiate_any_rows(job, staging, affine);
  for (size_t i = 0; i < gradients.size(); ++i) convert(out[i + 1], gradients[i].view_as(out[i + 1]));
}

// Batch norm, and perhaps a ReLU and then max pooling of that side.
struct NormLayers {
  Tensor mean;
  Tensor variance;
  Tensor weight;
  Tensor bias;
  double eps;
  bool rectified = false;
  int64_t pool = 1;
};

void run_batch_norm(BatchNorm job, const NormLayers& layers, const Tensor& out, const Tensor& input,
                    const Tensor& grad = {}) {
  const bool pools = layers.pool > 1;
  const MemoryFormat format = pools ? MemoryFormat::ChannelsLast : input.suggest_memory_format();
  write_staged(out, format, out.dtype(), [&](const Tensor& result) {
    Staging staging(input);
    const int64_t channels = input.size(1);
    const int64_t inner =
        format == MemoryFormat::ChannelsLast ? 1 : input.numel() / (input.size(0) * channels);
    const int64_t samples = job.group_size > 0 ? input.size(0) : 1;
    job.sums = {.shape = {input.numel() / (samples * channels * inner), samples * channels, inner, samples},
                .input = staging.like_input(input, format),
                .grad = staging.like_input(grad, format),
                .norm = {.mean = staging.widened(layers.mean),
                         .variance = staging.widened(layers.variance),
                         .weight = staging.widened(layers.weight),
                         .bias = staging.widened(layers.bias),
                         .eps = layers.eps,
                         .rectified = layers.rectified,
                         .pool = static_cast<int>(layers.pool),
                         .height = pools ? input.size(2) : 0,
                         .width = pools ? input.size(3) : 0}};
    // In group norm, one thread adds up the pieces of a channel.
    const Tensor sums = job.kind == BatchNorm::Inference
                            ? Tensor()
                            : staging.sums_for(job.sums, job.group_size > 0 ? 64 : 1024);
    job.out = array_of(result);
    job.factors = staging.scratch({4, samples * channels});
    launch_batch_norm(job);
  });
}

// Writes the layers' mean and variance.
void train(const NormLayers& layers, const Tensor& out, const Tensor& input) {
  if (input.numel() > 0) return run_batch_norm({BatchNorm::Training}, layers, out, input);
  detail::fill_elements(layers.mean, NAN);
  detail::fill_elements(layers.variance, NAN);
}

void find_gradients(const NormLayers& layers, const op::TensorTriple& out, const Tensor& input,
                    const Tensor& grad) {
  const auto& [dx, dw, db] = out;
  if (input.numel() == 0) {
    detail::fill_elements(dw, 0);
    return detail::fill_elements(db, 0);
  }
  run_batch_norm({.kind = BatchNorm::Backward, .weight_grad = array_of(dw), .bias_grad = array_of(db)},
                 layers, dx, input, grad);
}

void inference_kernel(Tensor& out, const Tensor& input, const Tensor& mean, const Tensor& variance,
                      const OptionalTensor& weight, const OptionalTensor& bias, double eps) {
  run_batch_norm({BatchNorm::Inference}, {mean, variance, weight, bias, eps}, out, input);
}

void pooling_kernel(Tensor& out, const Tensor& input, const Tensor& mean, const Tensor& variance,
                    const OptionalTensor& weight, const OptionalTensor& bias, double eps, int64_t pool) {
  run_batch_norm({BatchNorm::Inference}, {mean, variance, weight, bias, eps, true, pool}, out, input);
}

void training_kernel(op::TensorTriple& out, const Tensor& input, const OptionalTensor& weight,
                     const OptionalTensor& bias, double eps) {
  const auto& [y, mean, variance] = out;
  train({mean, variance, weight, bias, eps}, y, input);
}

void convolution_kernel(op::TensorQuad& out, const Tensor& input, const Tensor& weight,
                        const OptionalTensor& bias, const OptionalTensor& norm_weight,
                        const OptionalTensor& norm_bias, const Window& window, int64_t groups, double eps,
                        bool relu, int64_t pool) {
  const auto& [y, convolved, mean, variance] = out;
  convolve(convolved, input, weight, bias, window, groups, false);
  train({mean, variance, norm_weight, norm_bias, eps, relu, pool}, y, convolved);
}

void backward_kernel(op::TensorTriple& out, const Tensor& grad, const Tensor& input, const Tensor& mean,
                     const Tensor& variance, const OptionalTensor& weight, double eps) {
  find_gradients({mean, variance, weight, {}, eps}, out, input, grad);
}

void relu_backward_kernel(op::TensorTriple& out, const Tensor& grad, const Tensor& input, const Tensor& mean,
                          const Tensor& variance, const OptionalTensor& weight, const OptionalTensor& bias,
                          double eps, int64_t pool) {
  find_gradients({mean, variance, weight, bias, eps, true, pool}, out, input, grad);
}

void group_norm_kernel(op::TensorTriple& out, const Tensor& input, int64_t groups,
                       const OptionalTensor& weight, const OptionalTensor& bias, double eps) {
  const auto& [y, mean, variance] = out;
  if (input.numel() == 0) return train({mean, variance, {}, {}, eps}, y, input);
  run_batch_norm({.kind = BatchNorm::Training,
                  .group_size = input.size(1) / groups,
                  .group_mean = array_of(mean),
                  .group_variance = array_of(variance)},
                 {mean.new_empty({input.size(0), input.size(1)}), {}, weight, bias, eps}, y, input);
}

void group_norm_backward_kernel(op::TensorTriple& out, const Tensor& grad, const Tensor& input,
                                const Tensor& mean, const Tensor& variance, const OptionalTensor& weight,
                                double eps) {
  auto& [dx, dw, db] = out;
  if (input.numel() == 0) return find_gradients({{}, {}, {}, {}, eps}, out, input, grad);
  const int64_t group_size = input.size(1) / mean.size(1);
  const Tensor variances = contiguous(variance, dw.dtype());
  const Tensor by_sample = dw.new_empty({2, input.size(0), input.size(1)});
  run_batch_norm({.kind = BatchNorm::Backward,
                  .weight_grad = array_of(by_sample[0]),
                  .bias_grad = array_of(by_sample[1]),
                  .group_size = group_size,
                  .group_variance = array_of(variances)},
                 {mean.unsqueeze(2).expand({-1, -1, group_size}), {}, weight, {}, eps}, dx, input, grad);
  dw = by_sample[0].sum(0);
  db = by_sample[1].sum(0);
}

}  // namespace

void add_norm_kernels() {
  add_kernel<row_norm_kernel<true>>(op::layer_norm, kFloatingDtypes);
  add_kernel<row_norm_kernel<false>>(op::rms_norm, kFloatingDtypes);
  add_kernel<row_norm_backward_kernel<true>>(op::layer_norm_backward, kFloatingDtypes);
  add_kernel<row_norm_backward_kernel<false>>(op::rms_norm_backward, kFloatingDtypes);
  add_kernel<group_norm_kernel>(op::group_norm, kFloatingDtypes);
  add_kernel<group_norm_backward_kernel>(op::group_norm_backward, kFloatingDtypes);
  add_kernel<inference_kernel>(op::batch_norm_inference, kFloatingDtypes);
  add_kernel<training_kernel>(op::batch_norm_training, kFloatingDtypes);
  add_kernel<backward_kernel>(op::batch_norm_backward, kFloatingDtypes);
  add_kernel<convolution_kernel>(op::conv2d_batch_norm, kFloatingDtypes);
  add_kernel<pooling_kernel>(op::batch_norm_relu_pool, kFloatingDtypes);
  add_kernel<relu_backward_kernel>(op::batch_norm_relu_backward, kFloatingDtypes);
}

}  // namespace tenon::cuda
