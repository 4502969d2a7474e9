#include <algorithm>
#include <cmath>

#include "autograd/src/call/autocasting.h"
#include "autograd/src/replay/call_graph.h"
#include "core/src/device/capture.h"
#include "ops.h"
#include "ops/support/rules.h"
#include "ops/support/window.h"

namespace tenon {
namespace {

Tensor map_along(const Tensor& x, int64_t dim, const AxisMap& map) {
  std::vector<int64_t> inputs;
  std::vector<int64_t> outputs;
  std::vector<double> weights;
  for (int64_t output = 0; output < std::ssize(map.outputs); ++output) {
    for (const AxisMap::Term& term : map.outputs[output]) {
      inputs.push_back(term.input);
      outputs.push_back(output);
      weights.push_back(term.weight);
    }
  }
  const auto table = [&](const auto& values, Dtype dtype) {
    return detail::upload_constant(tensor(values, dtype), x.device());
  };
  const Tensor along_last = x.transpose(dim, 3);
  const Tensor terms = along_last.index_select(3, table(inputs, kInt64)) * table(weights, x.dtype());
  const DimVector sizes = with_size(along_last.sizes(), 3, std::ssize(map.outputs));
  return x.new_zeros(sizes).index_add(3, table(outputs, kInt64), terms).transpose(dim, 3);
}

TensorSpec resample_shape(const Tensor& input, const AxisMap& rows, const AxisMap& columns) {
  TENON_CHECK(input.is_floating_point() || input.dtype() == kInt64,
              "the input must be floating point or int64, got {}", input.dtype());
  TENON_CHECK(
      input.dim() == 4 && input.size(2) == rows.input_size && input.size(3) == columns.input_size,
      "the input must be [N,C,{},{}] to match the input sizes of the row and column maps, got shape {}",
      rows.input_size, columns.input_size, input.sizes());
  return spec_in_format({input.size(0), input.size(1), std::ssize(rows.outputs), std::ssize(columns.outputs)},
                        input.dtype(), input.suggest_memory_format());
}

void add_average(AxisMap& map, Span inputs, int64_t divisor) {
  auto& terms = map.outputs.emplace_back();
  for (int64_t i = inputs.begin; i < inputs.end; ++i) terms.push_back({i, 1 / static_cast<double>(divisor)});
}

AxisMap window_map(const WindowAxis& axis, int64_t input_size, int64_t output_size, bool count_include_pad,
                   std::optional<int64_t> divisor) {
  AxisMap map{.input_size = input_size};
  for (int64_t output = 0; output < output_size; ++output) {
    const int64_t first = axis.input_of(output, 0);
    const Span padded{first, std::min(first + axis.taps, input_size + axis.padding)};
    const Span inside{std::max<int64_t>(first, 0), std::min(padded.end, input_size)};
    add_average(map, inside, divisor.value_or(count_include_pad ? padded.size() : inside.size()));
  }
  return map;
}

// Turns the averages of `map` into sums, and returns what each divided by.
Tensor take_divisors(AxisMap& map, Device device) {
  std::vector<int64_t> divisors;
  for (auto& terms : map.outputs) {
    divisors.push_back(std::llround(1 / terms.at(0).weight));
    for (AxisMap::Term& term : terms) term.weight = 1;
  }
  return detail::upload_constant(tensor(divisors, kInt64), device);
}

// What each window divides by.
Tensor window_counts(const WindowAxis& axis, int64_t size, int64_t outputs, bool count_include_pad,
                     Device device) {
  const int64_t margin = count_include_pad ? axis.padding : 0;
  const Tensor first = arange(-axis.padding, axis.input_of(outputs, 0), axis.stride, device);
  return (first + axis.taps).clamp_max_(size + margin).sub_(first.clamp_min(-margin));
}

// The sum of each window along `dim`, at a cost that does not grow with the window. The axis is cut into
// blocks as long as a window, so that a window is the end of one block and the start of the next. Nothing is
// subtracted, so a large value or a NaN touches only the windows that hold it.
Tensor window_sums(const Tensor& x, int64_t dim, const WindowAxis& axis, int64_t outputs) {
  if (axis.taps == 1 && axis.stride == 1) return x;
  const int64_t size = x.size(dim);
  const int64_t last_start = (outputs - 1) * axis.stride;
  // Padding that every window holds adds nothing.
  const int64_t before = std::min(axis.padding, last_start);
  const int64_t taps = before + std::min(axis.taps - axis.padding, size);
  const int64_t blocks = last_start / taps + 2;
  const Tensor values = constant_pad_nd(x.movedim(dim, -1), {before, blocks * taps - before - size})
                            .unflatten(-1, {blocks, taps});
  const Tensor from_here_on = values.flip(-1).cumsum(-1).flip(-1).flatten(-2);
  const Tensor before_here = constant_pad_nd(values, {1, -1}).cumsum(-1).flatten(-2);
  return (from_here_on.slice(-1, 0, last_start + 1, axis.stride) +
          before_here.slice(-1, taps, taps + last_start + 1, axis.stride))
      .movedim(-1, dim);
}

Tensor average_wide_windows(const Tensor& images, const Window& window, IntArrayRef sizes,
                            bool count_include_pad, std::optional<int64_t> divisor) {
  TENON_CHECK(images.is_floating_point() || images.dtype() == kInt64,
              "the input must be floating point or int64, got {}", images.dtype());
  const detail::NoAutocast no_autocast;
  const Tensor sums =
      window_sums(window_sums(widen(images), 3, window.columns, sizes[3]), 2, window.rows, sizes[2]);
  const Tensor divisors =
      divisor
          ? wrap_number(*divisor)
          : outer(
                window_counts(window.rows, images.size(2), sizes[2], count_include_pad, images.device()),
                window_counts(window.columns, images.size(3), sizes[3], count_include_pad, images.device()));
  return images.is_floating_point() ? (sums / divisors).to(images.dtype()) : sums.div(divisors, "trunc");
}

// A map lists every term of every output, which takes far longer than to pool a few long sequences. So they
// are cut into overlapping segments, which share one short map as the channels of an image.
constexpr int64_t kSegmentOutputs = 256;

bool suits_segments(const Tensor& images, const Window& window, int64_t outputs) {
  return images.size(2) == 1 && window.rows.taps == 1 && images.size(0) * images.size(1) <= 64 &&
         outputs >= 16 * kSegmentOutputs && window.columns.taps <= images.size(3) && !detail::is_tracing();
}

// Not if the maps are larger than the images, nor without a kernel, since the reference holds every term.
bool repays_maps(const Tensor& images, double overlap, bool by_segments) {
  const double terms = overlap * static_cast<double>(std::max(images.size(2), images.size(3)));
  return op::resample2d.entry().has_kernel(images.device().type(), images.dtype()) &&
         (by_segments || detail::is_tracing() || terms <= static_cast<double>(images.numel()));
}

Tensor average_by_segments(const Tensor& images, const WindowAxis& axis, int64_t outputs,
                           bool count_include_pad) {
  const int64_t size = images.size(3);
  const int64_t segments = detail::ceil_div(outputs, kSegmentOutputs);
  const int64_t span = (kSegmentOutputs - 1) * axis.stride + axis.taps;
  const int64_t end = axis.input_of(segments * kSegmentOutputs - 1, axis.taps);
  const Tensor pieces = constant_pad_nd(widen(images), {axis.padding, end - size})
                            .flatten(0, 2)
                            .unfold(1, span, kSegmentOutputs * axis.stride)
                            .unsqueeze(2);
  const Tensor sums = op::resample2d(pieces, AxisMap::adaptive_average(1, 1),
                                     window_map({axis.taps, axis.stride}, span, kSegmentOutputs, true, 1));
  const Tensor counts = window_counts(axis, size, outputs, count_include_pad, images.device());
  return (sums.reshape({images.size(0), images.size(1), 1, segments * kSegmentOutputs})
              .narrow(3, 0, outputs) /
          counts)
      .to(images.dtype());
}

}  // namespace

AxisMap AxisMap::adaptive_average(int64_t input_size, int64_t output_size) {
  AxisMap map{.input_size = input_size};
  for (int64_t output = 0; output < output_size; ++output) {
    const Span inputs = adaptive_window(input_size, output_size, output);
    add_average(map, inputs, inputs.size());
  }
  return map;
}

AxisMap AxisMap::transposed() const {
  AxisMap result{.input_size = std::ssize(outputs), .outputs = std::vector<std::vector<Term>>(input_size)};
  for (int64_t output = 0; output < std::ssize(outputs); ++output) {
    for (const Term& term : outputs[output]) result.outputs[term.input].push_back({output, term.weight});
  }
  return result;
}

double overlap_of(const Window& window, IntArrayRef input_sizes, IntArrayRef output_sizes) {
  const auto reads_of_each = [&](const WindowAxis& axis, size_t dim) {
    return static_cast<double>(output_sizes[dim]) *
           static_cast<double>(std::min(axis.taps, input_sizes[dim])) / static_cast<double>(input_sizes[dim]);
  };
  return std::max(reads_of_each(window.rows, 2), reads_of_each(window.columns, 3));
}

void declare_average_pool() {
  op::resample2d.declare({
      .name = "tenon::resample2d",
      .arguments = {"input", "rows", "columns"},
      .shape = resample_shape,
      .reference =
          [](const Tensor& input, const AxisMap& rows, const AxisMap& columns) {
            return map_along(map_along(widen(input), 2, rows), 3, columns).to(input.dtype());
          },
      .gradient =
          [](Recorder& /*recorder*/, const Tensor& input, const AxisMap& rows, const AxisMap& columns) {
            return [rows = rows.transposed(), columns = columns.transposed(),
                    format = input.suggest_memory_format()](BackwardPass& pass) {
              // `to` also restrides a gradient of 1x1 images, which `contiguous` would find in both formats.
              pass.set(0, op::resample2d(pass.without_curvature(pass.grad()).to(format), rows, columns));
            };
          },
  });
}

Tensor avg_pool2d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                  bool ceil_mode, bool count_include_pad, std::optional<int64_t> divisor_override) {
  return on_images("avg_pool2d", self, [&](const Tensor& images) {
    TENON_CHECK(divisor_override != 0, "divisor_override must not be 0");
    const Window window = Window::for_pooling(kernel_size, stride, padding, 1, ceil_mode);
    const DimVector sizes = window.output_sizes(images.sizes());
    const double overlap = overlap_of(window, images.sizes(), sizes);
    const bool by_segments =
        images.is_floating_point() && !divisor_override && suits_segments(images, window, sizes[3]);
    if (overlap > kMostOverlap || (overlap > 6 && !repays_maps(images, overlap, by_segments))) {
      return average_wide_windows(images, window, sizes, count_include_pad, divisor_override)
          .contiguous(images.suggest_memory_format());
    }
    if (by_segments) {
      return average_by_segments(images, window.columns, sizes[3], count_include_pad)
          .contiguous(images.suggest_memory_format());
    }
    const std::optional<int64_t> undivided = divisor_override ? std::optional<int64_t>(1) : std::nullopt;
    AxisMap rows = window_map(window.rows, images.size(2), sizes[2], count_include_pad, divisor_override);
    AxisMap columns = window_map(window.columns, images.size(3), sizes[3], count_include_pad, undivided);
    if (images.is_floating_point()) return op::resample2d(images, rows, columns);
    const Tensor divisors =
        outer(take_divisors(rows, images.device()), take_divisors(columns, images.device()));
    return op::resample2d(images, rows, columns).div(divisors, "trunc");
  });
}

Tensor adaptive_avg_pool2d(const Tensor& self, IntArrayRef output_size) {
  return on_images("adaptive_avg_pool2d", self, [&](const Tensor& images) {
    check_floating("self", self);
    TENON_CHECK(output_size.size() == 1 || output_size.size() == 2,
                "the output size must be one number or two, got {}", output_size);
    TENON_CHECK(images.size(2) > 0 && images.size(3) > 0,
                "the images are empty: the height and the width must not be 0, got shape {}", self.sizes());
    for (const int64_t size : output_size) {
      TENON_CHECK(size >= 0 && size <= AxisMap::kLargestOutput, "an output size must be from 0 to {}, got {}",
                  AxisMap::kLargestOutput, output_size);
    }
    // A plane in one piece is summed faster where it lies.
    if (output_size.front() == 1 && output_size.back() == 1 &&
        images.suggest_memory_format() == MemoryFormat::Contiguous) {
      return images.mean({2, 3}, true);
    }
    return op::resample2d(images, AxisMap::adaptive_average(images.size(2), output_size.front()),
                          AxisMap::adaptive_average(images.size(3), output_size.back()));
  });
}

Tensor avg_pool1d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                  bool ceil_mode, bool count_include_pad) {
  return on_sequences("avg_pool1d", self, [&](const Tensor& images) {
    return avg_pool2d(images, with_rows(1, "kernel size", kernel_size), with_rows(1, "stride", stride),
                      with_rows(0, "padding", padding), ceil_mode, count_include_pad);
  });
}

Tensor adaptive_avg_pool1d(const Tensor& self, IntArrayRef output_size) {
  return on_sequences("adaptive_avg_pool1d", self, [&](const Tensor& images) {
    return adaptive_avg_pool2d(images, with_rows(1, "output size", output_size));
  });
}

}  // namespace tenon
