#include "window.h"

#include <algorithm>

#include "core/src/tensor/layout.h"

namespace tenon {
namespace {

// The i in [0, count) for which first + i * step lies in [0, size).
Span steps_inside(int64_t first, int64_t step, int64_t count, int64_t size) {
  const int64_t begin = std::min(count, detail::ceil_div(std::max<int64_t>(-first, 0), step));
  return {begin, std::clamp(detail::ceil_div(std::max<int64_t>(size - first, 0), step), begin, count)};
}

void check_axis(const WindowAxis& axis) {
  static constexpr int64_t kLimit = INT32_MAX;  // keeps every product of two within 64 bits
  const auto check = [](const char* name, int64_t value, int64_t least) {
    TENON_CHECK(value >= least && value <= kLimit, "the {} must be from {} to {}, got {}", name, least,
                kLimit, value);
  };
  check("kernel size", axis.taps, 1);
  check("stride", axis.stride, 1);
  check("padding", axis.padding, 0);
  check("dilation", axis.dilation, 1);
}

// 0 if the window does not fit.
int64_t output_size(const WindowAxis& axis, int64_t input_size, bool ceil_mode) {
  check_axis(axis);
  const int64_t room = input_size + 2 * axis.padding - axis.reach() + (ceil_mode ? axis.stride - 1 : 0);
  if (room < 0) return 0;
  const int64_t last = room / axis.stride;
  // A partial window must still start inside the input.
  return ceil_mode && axis.input_of(last, 0) >= input_size ? last : last + 1;
}

}  // namespace

Span WindowAxis::taps_inside(int64_t output, int64_t input_size) const {
  return steps_inside(input_of(output, 0), dilation, taps, input_size);
}

Span WindowAxis::outputs_inside(int64_t tap, int64_t input_size, int64_t output_size) const {
  return steps_inside(input_of(0, tap), stride, output_size, input_size);
}

Window Window::from(IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation) {
  for (const auto& [name, values] : {std::pair("kernel size", kernel_size), std::pair("stride", stride),
                                     std::pair("padding", padding), std::pair("dilation", dilation)}) {
    TENON_CHECK(values.size() == 1 || values.size() == 2, "the {} must be one number or two, got {}", name,
                values);
  }
  const Window window{{kernel_size.front(), stride.front(), padding.front(), dilation.front()},
                      {kernel_size.back(), stride.back(), padding.back(), dilation.back()}};
  check_axis(window.rows);
  check_axis(window.columns);
  return window;
}

Window Window::for_pooling(IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                           IntArrayRef dilation, bool ceil_mode) {
  Window window = from(kernel_size, stride.empty() ? kernel_size : stride, padding, dilation);
  TENON_CHECK(
      window.rows.padding <= window.rows.taps / 2 && window.columns.padding <= window.columns.taps / 2,
      "the padding {} must be at most half the kernel size {}", padding, kernel_size);
  window.ceil_mode = ceil_mode;
  return window;
}

DimVector Window::output_sizes(IntArrayRef input_sizes) const {
  TENON_CHECK(input_sizes.size() == 4 && input_sizes[1] > 0 && input_sizes[2] > 0 && input_sizes[3] > 0,
              "needs images [N,C,H,W] in which only N may be 0, got shape {}", input_sizes);
  DimVector sizes = {input_sizes[0], input_sizes[1], output_size(rows, input_sizes[2], ceil_mode),
                     output_size(columns, input_sizes[3], ceil_mode)};
  TENON_CHECK(sizes[2] > 0 && sizes[3] > 0,
              "a window that spans {}x{} does not fit in images of shape {} with padding {}x{}", rows.reach(),
              columns.reach(), input_sizes, rows.padding, columns.padding);
  return sizes;
}

void for_each_tap(
    const Window& window, const Tensor& input,
    const std::function<void(int64_t tap, const Tensor& inputs, const RegionOf& outputs)>& body) {
  const DimVector sizes = window.output_sizes(input.sizes());
  const auto read = [](const Tensor& tensor, int64_t dim, const WindowAxis& axis, Span outputs, int64_t tap) {
    return tensor.slice(dim, axis.input_of(outputs.begin, tap), axis.input_of(outputs.end - 1, tap) + 1,
                        axis.stride);
  };
  for (int64_t r = 0; r < window.rows.taps; ++r) {
    const Span rows = window.rows.outputs_inside(r, input.size(2), sizes[2]);
    for (int64_t s = 0; s < window.columns.taps; ++s) {
      const Span columns = window.columns.outputs_inside(s, input.size(3), sizes[3]);
      if (rows.size() == 0 || columns.size() == 0) continue;
      body(r * window.columns.taps + s,
           read(read(input, 2, window.rows, rows, r), 3, window.columns, columns, s),
           [&](const Tensor& output) {
             return output.slice(2, rows.begin, rows.end).slice(3, columns.begin, columns.end);
           });
    }
  }
}

Tensor on_images(const char* name, const Tensor& input,
                 const std::function<Tensor(const Tensor&)>& batched) try {
  TENON_CHECK(input.dim() == 3 || input.dim() == 4, "the input must be [N,C,H,W] or [C,H,W], got shape {}",
              input.sizes());
  return input.dim() == 4 ? batched(input) : batched(input.unsqueeze(0)).squeeze(0);
} catch (...) {
  detail::rethrow_in(name);
}

Tensor on_sequences(const char* name, const Tensor& input,
                    const std::function<Tensor(const Tensor&)>& batched) try {
  TENON_CHECK(input.dim() == 2 || input.dim() == 3, "the input must be [N,C,L] or [C,L], got shape {}",
              input.sizes());
  const Tensor result = batched((input.dim() == 3 ? input : input.unsqueeze(0)).unsqueeze(2)).squeeze(2);
  return (input.dim() == 3 ? result : result.squeeze(0)).contiguous();
} catch (...) {
  detail::rethrow_in(name);
}

DimVector with_rows(int64_t rows, const char* name, IntArrayRef size) {
  TENON_CHECK(size.size() <= 1, "the {} must be one number, got {}", name, size);
  return size.empty() ? DimVector() : DimVector{rows, size[0]};
}

}  // namespace tenon
