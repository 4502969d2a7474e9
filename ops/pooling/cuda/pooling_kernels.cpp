#include <algorithm>

#include "launchers.h"
#include "ops/pooling/ops.h"
#include "ops/support/window.h"
#include "ops/toolkit/cuda/operands.h"
#include "tenon/backend.h"

namespace tenon::cuda {
namespace {

// A contiguous tensor is as many images as it has planes, each of one channel.
PixelArray pixels_of(const Tensor& t, MemoryFormat format = MemoryFormat::ChannelsLast) {
  const int64_t channels = format == MemoryFormat::ChannelsLast ? t.size(1) : 1;
  return {array_of(t), t.size(0) * t.size(1) / channels, t.size(2), t.size(3), channels};
}

MaxPool max_pool_job(const Tensor& images, const Tensor& pooled, const Tensor& winners,
                     const Window& window) {
  const auto axis = [](const WindowAxis& a) {
    return MaxPool::Axis{a.taps, a.stride, a.padding, a.dilation};
  };
  return {pixels_of(images), pixels_of(pooled), array_of(winners), axis(window.rows), axis(window.columns)};
}

void max_pool_kernel(op::TensorPair& out, const Tensor& input, const Window& window) {
  write_staged(std::get<0>(out), MemoryFormat::ChannelsLast, input.dtype(), [&](const Tensor& y) {
    launch_max_pool(max_pool_job(channels_last(input, input.dtype()), y, std::get<1>(out), window));
  });
}

void max_pool_backward_kernel(Tensor& out, const Tensor& grad, const Tensor& winner,
                              IntArrayRef /*input_sizes*/, const Window& window) {
  write_staged(out, MemoryFormat::ChannelsLast, grad.dtype(), [&](const Tensor& dx) {
    launch_max_pool_backward(
        max_pool_job(dx, channels_last(grad, grad.dtype()), channels_last(winner, kInt32), window));
  });
}

size_t most_terms(const AxisMap& map) {
  size_t most = 0;
  for (const auto& terms : map.outputs) most = std::max(most, terms.size());
  return most;
}

// Both tensors have that format.
void resample(const Tensor& out, const Tensor& input, MemoryFormat format, const AxisMap& rows,
              const AxisMap& columns) {
  std::vector<Resampling::Entry> table(rows.outputs.size() + columns.outputs.size() + 1);
  size_t output = 0;
  for (const AxisMap* map : {&rows, &columns}) {
    for (const auto& terms : map->outputs) {
      table[output++].index = std::ssize(table);
      for (const AxisMap::Term& term : terms) table.push_back({term.input, term.weight});
    }
  }
  table[output].index = std::ssize(table);

  Resampling job{pixels_of(out, format), pixels_of(input, format),
                 most_terms(rows) * most_terms(columns) > 256};
  Tensor uploaded;
  if (table.size() <= Resampling::kShortTable) {
    std::ranges::copy(table, job.short_table);
  } else {
    uploaded = detail::allocate({std::ssize(table), sizeof(Resampling::Entry)}, kUInt8, out.device());
    detail::backend_of(kCUDA).upload(uploaded, table.data());
    job.long_table = pointer_to<Resampling::Entry>(uploaded);
  }
  launch_resampling(job);
}

void resample_kernel(Tensor& out, const Tensor& input, const AxisMap& rows, const AxisMap& columns) {
  const MemoryFormat format = input.suggest_memory_format();
  write_staged(out, format, out.dtype(), [&](const Tensor& y) {
    const Tensor x = staged(input, format, input.dtype());
    if (most_terms(rows) * most_terms(columns) <= 64) return resample(y, x, format, rows, columns);
    // Large windows would leave few threads with long sums, so they go one axis at a time.
    const auto identity = [](int64_t size) { return AxisMap::adaptive_average(size, size); };
    const Tensor between = empty({y.size(0), y.size(1), y.size(2), x.size(3)},
                                 x.options().dtype(detail::widened(x.dtype())), format);
    resample(between, x, format, rows, identity(x.size(3)));
    resample(y, between, format, identity(y.size(2)), columns);
  });
}

}  // namespace

void add_pooling_kernels() {
  add_kernel<max_pool_kernel>(op::max_pool2d, kFloatingDtypes);
  add_kernel<max_pool_backward_kernel>(op::max_pool2d_backward, kFloatingDtypes);
  add_kernel<resample_kernel>(op::resample2d, kFloatingDtypes);
}

}  // namespace tenon::cuda
