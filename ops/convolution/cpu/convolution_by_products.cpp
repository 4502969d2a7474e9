// Gradients that a plain matrix product computes better than the implicit one.

#include "convolution.h"
#include "ops/toolkit/cpu/gemm/gemm_block.h"
#include "ops/toolkit/cpu/gemm/tile.h"

namespace tenon::cpu {
namespace {

// Adds the gradients of one output row's patches, [pixel][tap row][tap column][channel], to the input rows
// `band`.
void add_patches(const Convolution& c, int64_t image, int64_t row, Span band, const float* patches) {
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
        float* __restrict to = c.input.pixel(image, target, columns.input_of(column, s));
        const float* __restrict from = patches + c.filters.offset(0, r, s);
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
  return is_plain(c.window.rows) && is_plain(c.window.columns) && c.groups == 1;
}

void pointwise::weight_grad(const Convolution& c) {
  const auto& [dy, x, dw, window, groups] = c;
  const int64_t patch = dw.offset(1, 0, 0);
  tiled_gemm({1,
              dy.channels,
              patch,
              dy.count * dy.height * dy.width,
              {dy.data, 0, 1, dy.channels},
              {x.data, 0, patch, 1},
              dw.data,
              nullptr});
}

bool whole_image::suits(const Convolution& c) {
  const auto covers = [](const WindowAxis& axis, int64_t size) {
    return axis.taps == size && axis.padding == 0;
  };
  return covers(c.window.rows, c.input.height) && covers(c.window.columns, c.input.width) && c.groups == 1;
}

void whole_image::input_grad(const Convolution& c) {
  const auto& [dy, dx, w, window, groups] = c;
  const int64_t patch = w.offset(1, 0, 0);
  tiled_gemm({1,
              dy.count,
              patch,
              dy.channels,
              {dy.data, 0, dy.channels, 1},
              {w.data, 0, patch, 1},
              dx.data,
              nullptr});
}

bool few_channels::suits(const Convolution& c) {
  return c.groups == 1 && 2 * c.input.channels <= tile_kernels().lanes && c.window.taps() > 1 &&
         c.output.channels >= 8 && c.output.channels == layer_depth(c.output.channels);
}

// The product's columns are a patch's taps and channels together. A task owns a band of the input's rows, and
// computes every patch that reaches into it.
void few_channels::input_grad(const Convolution& c) {
  const TileKernels& kernels = tile_kernels();
  const int64_t patch = c.filters.offset(1, 0, 0);
  const int64_t depth = c.output.channels;
  const Tensor packed = detail::allocate({depth, kernels.padded(patch)}, kFloat32);
  pack_panels(kernels, elements(packed), c.filters.data, patch, 1, depth, patch);

  const WindowAxis& rows = c.window.rows;
  const int64_t bands =
      std::clamp<int64_t>(ceil_div(32, c.input.count), 1, ceil_div(c.input.height, 2 * rows.reach()));
  parallel_tasks(c.input.count * bands, [&](int64_t task) {
    const int64_t image = task / bands;
    const Span band{c.input.height * (task % bands) / bands, c.input.height * (task % bands + 1) / bands};
    std::fill(c.input.pixel(image, band.begin, 0), c.input.pixel(image, band.end, 0), 0.0F);
    const Tensor patches = detail::allocate({c.output.width, patch}, kFloat32);
    for (int64_t row = 0; row < c.output.height; ++row) {
      if (rows.input_of(row, 0) >= band.end || rows.input_of(row, rows.taps - 1) < band.begin) continue;
      multiply_block({1,
                      c.output.width,
                      patch,
                      depth,
                      {c.output.pixel(image, row, 0), 0, depth, 1},
                      {},
                      elements(patches),
                      nullptr},
                     {0, 0, c.output.width, 0, patch}, elements(packed));
      add_patches(c, image, row, band, elements(patches));
    }
  });
}

}  // namespace tenon::cpu
