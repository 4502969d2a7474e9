#pragma once

#include "ops/cuda_backend/runtime.h"
#include "ops/toolkit/cuda/arrays.h"

namespace tenon::cuda {

/// Contiguous [rows, length]. The weight, the bias and the statistics have the widened dtype.
struct RowNorm {
  Array out = {};
  Array input = {};
  /// Present in the backward.
  Array grad = {};
  Array weight = {};
  Array bias = {};
  /// If present, takes three numbers for each row: its mean in two parts, and its inverse deviation.
  Array statistics = {};
  /// For a backward pass in registers: if present, takes the gradients of the weight and of the bias over
  /// each of `pieces` sets of rows, as [pieces, 2, length].
  Array partial_gradients = {};
  int64_t pieces = 0;
  int64_t rows = 0;
  int64_t length = 0;
  double eps = 0;
  bool centred = false;
};
void launch_row_norm(const RowNorm& job);
/// The faster kernel, which keeps a row in registers and writes no statistics.
bool fits_in_registers(const RowNorm& job);
void launch_row_norm_in_registers(const RowNorm& job);

/// Contiguous [outer, channels, inner]. For group norm, the channels of each sample count as channels of
/// their own. If they are innermost, the tensor is then [samples, outer, channels / samples].
struct Channels {
  int64_t outer = 0;
  int64_t channels = 0;
  int64_t inner = 0;
  int64_t samples = 1;

  /// The offset of a channel's first element.
  TENON_HD int64_t start_of(int64_t channel) const {
    if (samples == 1 || inner > 1) return channel * inner;
    const int64_t in_sample = channel % (channels / samples);
    return (channel - in_sample) * outer + in_sample;
  }
};

/// Batch norm's parameters, in the widened dtype, and the layers that follow it.
struct Normalisation {
  /// Written in training, and else read.
  Array mean = {};
  Array variance = {};
  Array weight = {};
  Array bias = {};
  double eps = 0;
  bool rectified = false;
  /// Above 1, the side of a max pooling after the ReLU, over channels-last images of this height and width.
  int pool = 1;
  int64_t height = 0;
  int64_t width = 0;
};

/// For each channel and each piece of its elements, the sums of g, g * d and d, as [pieces, 3, channels].
/// With a gradient, g is what reaches the norm's output, and d is the input less its mean or, given RowNorm's
/// statistics, the normalised input. Without one, both are the input less the channel's first element.
struct ChannelSums {
  Channels shape = {};
  Array input = {};
  Array grad = {};
  Normalisation norm = {};
  Array row_statistics = {};
  int64_t pieces = 0;
  double* sums = nullptr;
};
void launch_channel_sums(const ChannelSums& job);

/// Batch norm or group norm after its sums. Per-channel arrays have the widened dtype.
struct BatchNorm {
  enum Kind : uint8_t { Inference, Training, Backward };
  Kind kind;
  ChannelSums sums = {};
  Array out = {};
  Array weight_grad = {};
  Array bias_grad = {};
  /// Working memory of [4, channels].
  Array factors = {};
  /// For group norm, the channels in a group, and the groups' statistics. The norm's own mean is then a copy
  /// of the group's for each channel, and its weight and bias are those of one sample.
  int64_t group_size = 0;
  Array group_mean = {};
  Array group_variance = {};
};
void launch_batch_norm(const BatchNorm& job);

}  // namespace tenon::cuda
