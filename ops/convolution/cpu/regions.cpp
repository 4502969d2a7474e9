#include "regions.h"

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

void clear(const MatrixRef& pixels, int64_t count) {
  if (count > 0) std::memset(pixels.data, 0, count * pixels.row_step * element_size(pixels.dtype));
}

void copy_row(const MatrixRef& to, const MatrixRef& row, const Region& region) {
  const AxisReads& columns = region.columns;
  const int64_t count = columns.copied();
  if (!columns.is_sparse()) {
    const int64_t before = std::clamp<int64_t>(-columns.first, 0, count);
    const int64_t inside = std::clamp(region.images.width - columns.first, before, count) - before;
    clear(to, before);
    if (inside > 0)
      copy_matrix(to.from(before), row.from(columns.first + before), inside, region.channels.size());
    return clear(to.from(before + inside), count - before - inside);
  }
  if (columns.taps == 1 && lies_inside(columns, region.images.width)) {
    MatrixRef picked = row.from(columns.first);
    picked.row_step *= columns.stride;
    return copy_matrix(to, picked, count, region.channels.size());
  }
  for (int64_t i = 0; i < count; ++i) {
    const int64_t column = columns.position(i);
    column >= 0 && column < region.images.width
        ? copy_matrix(to.from(i), row.from(column), 1, region.channels.size())
        : clear(to.from(i), 1);
  }
}

Axis forward_axis(const WindowAxis& window, int64_t output_size) {
  Axis axis{.stride = window.stride, .count = output_size};
  for (int64_t t = 0; t < window.taps; ++t) axis.taps.push_back({t, window.input_of(0, t)});
  return axis;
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

Sweep Sweep::forward(const Convolution& c) {
  return {c.output,
          c.input,
          {{forward_axis(c.window.rows, c.output.height), forward_axis(c.window.columns, c.output.width)}}};
}

Sweep Sweep::backward(const Convolution& c) {
  Sweep sweep{c.input, c.output, {}};
  for (int64_t row = 0; row < std::min(c.window.rows.stride, c.input.height); ++row) {
    for (int64_t column = 0; column < std::min(c.window.columns.stride, c.input.width); ++column) {
      sweep.phases.push_back({backward_axis(c.window.rows, c.input.height, row),
                              backward_axis(c.window.columns, c.input.width, column)});
    }
  }
  return sweep;
}

Region::Region(const Images& images, int64_t image, AxisReads rows, AxisReads columns, Span channels)
    : images(images), image(image), rows(rows), columns(columns), channels(channels) {
  // Transposing a whole row of planes is faster than picking from it.
  if (images.planar) this->columns.slack = 4;
}

RegionView RegionView::of_copy(const Region& region, const char* origin, int64_t pixel_bytes) {
  return {origin, steps_in_copy(region.rows, region.columns.copied() * pixel_bytes),
          steps_in_copy(region.columns, pixel_bytes)};
}

void copy_region(const MatrixRef& pixels, const Region& region) {
  const auto& [images, image, rows, columns, channels] = region;
  if (pixels.row_step > channels.size()) clear(pixels, region.pixels());
  const int64_t row_pixels = columns.copied();
  const bool has_whole_rows =
      !rows.is_sparse() && !columns.is_sparse() && columns.first == 0 && row_pixels == images.width;
  if (has_whole_rows && lies_inside(rows, images.height))
    return copy_matrix(pixels, images.pixels(image, rows.first, 0).from(0, channels.begin), region.pixels(),
                       channels.size());
  for (int64_t i = 0; i < rows.copied(); ++i) {
    const int64_t row = rows.position(i);
    if (row >= 0 && row < images.height) {
      copy_row(pixels.from(i * row_pixels), images.pixels(image, row, 0).from(0, channels.begin), region);
    } else {
      clear(pixels.from(i * row_pixels), row_pixels);
    }
  }
}

RegionView view_region(const Region& region, Dtype dtype, int64_t pitch, int64_t slot, int64_t slots) {
  const auto& [images, image, rows, columns, channels] = region;
  const int64_t pixel_bytes = pitch * element_size(dtype);
  if (images.is_channels_last_in(dtype) && channels.size() == images.channels && pitch == images.channels &&
      lies_inside(rows, images.height) && lies_inside(columns, images.width)) {
    return {images.pixels(image, rows.first, columns.first).data,
            steps_in_place(rows, images.width * pixel_bytes), steps_in_place(columns, pixel_bytes)};
  }
  const int64_t size_bytes = detail::checked_numel({region.pixels(), pixel_bytes});
  char* copy = scratch_bytes(size_bytes * slots, Scratch::Inputs) + size_bytes * slot;
  copy_region({copy, dtype, pitch}, region);
  return RegionView::of_copy(region, copy, pixel_bytes);
}

}  // namespace tenon::cpu
