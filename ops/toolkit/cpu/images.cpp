#include "images.h"

#include <algorithm>

namespace tenon::cpu {
namespace {

bool lies_inside(const AxisReads& reads, int64_t size) {
  return reads.first >= 0 && reads.first + reads.span() <= size;
}

RegionView::Steps steps_in_place(const AxisReads& reads, int64_t unit) {
  return {reads.stride * unit, reads.dilation * unit};
}

RegionView::Steps steps_in_copy(const AxisReads& reads, int64_t unit) {
  return reads.is_sparse() ? RegionView::Steps{reads.taps * unit, unit} : steps_in_place(reads, unit);
}

void copy_row(float* to, const float* row, const Images& images, const AxisReads& columns, Span channels) {
  const int64_t count = columns.copied();
  const int64_t width = channels.size();
  if (width == images.channels && !columns.is_sparse()) {
    const int64_t before = std::clamp<int64_t>(-columns.first, 0, count);
    const int64_t inside = std::clamp(images.width - columns.first, before, count) - before;
    to = std::fill_n(to, before * width, 0.0F);
    if (inside > 0) to = std::copy_n(row + (columns.first + before) * width, inside * width, to);
    std::fill_n(to, (count - before - inside) * width, 0.0F);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    const int64_t column = columns.position(i);
    const bool inside = column >= 0 && column < images.width;
    to = inside ? std::copy_n(row + column * images.channels + channels.begin, width, to)
                : std::fill_n(to, width, 0.0F);
  }
}

Axis backward_axis(const WindowAxis& window, int64_t input_size, int64_t phase) {
  Axis axis{.first = phase, .step = window.stride, .count = ceil_div(input_size - phase, window.stride)};
  for (int64_t t = window.taps; t-- > 0;) {
    const int64_t distance = phase - window.input_of(0, t);
    if (distance % window.stride == 0) axis.taps.push_back({t, distance / window.stride});
  }
  return axis;
}

}  // namespace

Axis forward_axis(const WindowAxis& window, int64_t output_size) {
  Axis axis{.stride = window.stride, .count = output_size};
  for (int64_t t = 0; t < window.taps; ++t) axis.taps.push_back({t, window.input_of(0, t)});
  return axis;
}

void for_each_phase(const Window& window, const Images& input,
                    const std::function<void(const Axis& rows, const Axis& columns)>& body) {
  for (int64_t row = 0; row < std::min(window.rows.stride, input.height); ++row) {
    for (int64_t column = 0; column < std::min(window.columns.stride, input.width); ++column) {
      body(backward_axis(window.rows, input.height, row), backward_axis(window.columns, input.width, column));
    }
  }
}

RegionView view_region(const Images& images, const Region& region, float* buffer) {
  const auto& [image, rows, columns, channels] = region;
  if (channels.size() == images.channels && lies_inside(rows, images.height) &&
      lies_inside(columns, images.width)) {
    return {images.pixel(image, rows.first, columns.first),
            steps_in_place(rows, images.width * images.channels), steps_in_place(columns, images.channels)};
  }
  const int64_t row_floats = columns.copied() * channels.size();
  for (int64_t i = 0; i < rows.copied(); ++i) {
    const int64_t row = rows.position(i);
    if (row >= 0 && row < images.height) {
      copy_row(buffer + i * row_floats, images.pixel(image, row, 0), images, columns, channels);
    } else {
      std::fill_n(buffer + i * row_floats, row_floats, 0.0F);
    }
  }
  return {buffer, steps_in_copy(rows, row_floats), steps_in_copy(columns, channels.size())};
}

}  // namespace tenon::cpu
