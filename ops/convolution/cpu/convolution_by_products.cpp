// Gradients that a plain matrix product computes better than the implicit one.

#include "convolution.h"
#include "ops/toolkit/cpu/gemm/gemm_block.h"

namespace tenon::cpu {
namespace {

// Adds the gradients of one output row's patches, [pixel][tap row][tap column][channel], to the input rows
// `band`.
template <class T>
void add_patches(const Convolution& c, const Images& sums, int64_t image, int64_t row, Span band,
                 const T* patches) {
  const auto& [rows, columns, ceil_mode] = c.window;
  const int64_t channels = c.input.channels;
  for (int64_t column = 0; column < c.output.width; ++column, patches += c.filters.offset(1, 0, 0)) {
    const bool whole =
        columns.input_of(column, 0) >= 0 && columns.input_of(column, columns.taps - 1) < c.input.width;
    const Span taps = whole ? Span{0, columns.taps} : columns.taps_inside(column, c.input.width);
    // Without dilation, a row of taps is one run.
    const int64_t run = columns.dilation == 1 ? taps.size() : 1;
    for (int64_t r = 0; r < rows.taps; ++r) {
      const int64_t target = rows.input_of(row, r);
      for (int64_t s = taps.begin; s < taps.end && target >= band.begin && target < band.end; s += run) {
        T* __restrict to = sums.pixel<T>(image, target, columns.input_of(column, s));
        const T* __restrict from = patches + c.filters.offset(0, r, s);
        for (int64_t i = 0; i < run * channels; ++i) to[i] += from[i];
      }
    }
  }
}

}  // namespace

bool pointwise::suits(const Convolution& c) {
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.padding == 0;
  };
  return is_plain(c.window.rows) && is_plain(c.window.columns) && c.groups == 1 && !c.input.planar &&
         !c.output.planar;
}

void pointwise::weight_grad(const Convolution& c) {
  const auto& [dy, x, dw, window, groups] = c;
  const int64_t patch = dw.offset(1, 0, 0);
  gemm({.m = dy.channels,
        .n = patch,
        .k = dy.count * dy.height * dy.width,
        .a = dy.pixels(0, 0, 0).transposed(),
        .b = MatrixRef{x.bytes, x.dtype, patch},
        .c = dw.bytes,
        .c_dtype = dw.dtype});
}

bool whole_image::suits(const Convolution& c) {
  const auto covers = [](const WindowAxis& axis, int64_t size) {
    return axis.taps == size && axis.padding == 0;
  };
  return covers(c.window.rows, c.input.height) && covers(c.window.columns, c.input.width) && c.groups == 1 &&
         !c.input.planar;
}

void whole_image::input_grad(const Convolution& c) {
  const auto& [dy, dx, w, window, groups] = c;
  const int64_t patch = w.offset(1, 0, 0);
  gemm({.m = dy.count,
        .n = patch,
        .k = dy.channels,
        .a = dy.pixels(0, 0, 0),
        .b = MatrixRef{w.bytes, w.dtype, patch},
        .c = dx.bytes,
        .c_dtype = dx.dtype});
}

bool few_channels::suits(const Convolution& c) {
  return c.groups == 1 && 2 * c.input.channels <= tile_kernels(c.input.dtype).lanes && c.window.taps() > 1 &&
         c.output.channels >= 8;
}

// The product's columns are a patch's taps and channels together. A task owns a band of the input's rows, and
// computes every patch that reaches into it.
void few_channels::input_grad(const Convolution& c) {
  const int64_t patch = c.filters.offset(1, 0, 0);
  const MatrixRef filters{c.filters.bytes, c.filters.dtype, patch};
  const PackedMatrix packed(filters, c.output.channels, patch);
  const WindowAxis& rows = c.window.rows;
  const int64_t bands =
      std::clamp<int64_t>(ceil_div(32, c.input.count), 1, ceil_div(c.input.height, 2 * rows.reach()));
  parallel_tasks(c.input.count * bands, [&](int64_t task) {
    const int64_t image = task / bands;
    const Span band{c.input.height * (task % bands) / bands, c.input.height * (task % bands + 1) / bands};
    const Span own_rows = band.shifted(image * c.input.height);
    const Images sums = room_for_rows(c.input, own_rows, c.sum());
    std::memset(sums.pixels(image, band.begin, 0).data, 0,
                sums.offset(0, band.size(), 0) * element_size(c.sum()));
    char* patches = scratch_bytes(c.output.width * patch * element_size(c.sum()));
    for (int64_t row = 0; row < c.output.height; ++row) {
      if (rows.input_of(row, 0) >= band.end || rows.input_of(row, rows.taps - 1) < band.begin) continue;
      multiply_block({.m = c.output.width,
                      .n = patch,
                      .k = c.output.channels,
                      .a = c.output.pixels(image, row, 0),
                      .b = filters,
                      .c = patches,
                      .c_dtype = c.sum(),
                      .packed = &packed},
                     {0, 0, c.output.width, 0, patch});
      visit_real(c.sum(),
                 [&]<class T>() { add_patches(c, sums, image, row, band, reinterpret_cast<T*>(patches)); });
    }
    write_rows(c.input, sums, own_rows, {0, c.input.channels});
  });
}

}  // namespace tenon::cpu
