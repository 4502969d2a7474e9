#include "strided_copy.h"

#include <cstring>

#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"
#include "strided_loop.h"
#include "tenon/parallel.h"

namespace tenon::detail {
namespace {

constexpr int64_t kTile = 64;

// Rows that are a power of two apart fall into the same few sets of the cache, and would evict each other
// before they are full. So the tile is turned in a buffer, and each line outside is touched once.
void transpose_tile(float* to, int64_t to_stride, const float* from, int64_t from_stride, int64_t rows,
                    int64_t columns, bool streamed) {
  constexpr int64_t kLine = 16;
  if (to_stride <= kTile || rows < kTile)
    return transpose_block(to, to_stride, from, from_stride, rows, columns);
  for (int64_t c = 0; c < columns; c += kLine) {
    for (int64_t r = 0; r < kTile; ++r) __builtin_prefetch(from + r * from_stride + c, 0, 2);
  }
  alignas(64) float turned[kTile * kTile];
  transpose_block(turned, kTile, from, from_stride, kTile, columns);
  for (int64_t c = 0; c < columns; ++c)
    copy_bytes(to + c * to_stride, turned + c * kTile, kTile * sizeof(float), streamed);
}

// The source is contiguous along dimension `source_inner` of the loop, and the destination along the
// first. Square tiles use every cache line of both in full.
void copy_transposed(const Tensor& destination, const Tensor& source, StridedLoop loop, size_t source_inner) {
  const StridedLoop::Dim columns = loop.extract(source_inner);
  const StridedLoop::Dim rows = loop.extract(0);
  const int64_t to_stride = columns.strides[0];
  const int64_t from_stride = rows.strides[1];
  const int64_t column_tiles = ceil_div(columns.size, kTile);
  const int64_t tiles = ceil_div(rows.size, kTile) * column_tiles;
  const int64_t tile_elements = std::min(rows.size, kTile) * std::min(columns.size, kTile);
  const ConvertRun convert = converter(destination.dtype(), source.dtype());
  const bool floats = destination.dtype() == kFloat32 && source.dtype() == kFloat32;
  const bool streamed = outgrows_cache(destination);

  parallel_for(0, loop.numel() * tiles, kTaskElements / tile_elements, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = i % tiles / column_tiles * kTile;
      const int64_t column = i % column_tiles * kTile;
      const int64_t height = std::min(kTile, rows.size - row);
      const int64_t width = std::min(kTile, columns.size - column);
      loop.for_each_run(i / tiles, i / tiles + 1, [&](const StridedLoop::Offsets& plane, int64_t /*one*/) {
        char* to =
            host_bytes(destination) + (plane[0] + column * to_stride + row) * destination.element_size();
        const char* from =
            host_bytes(source) + (plane[1] + row * from_stride + column) * source.element_size();
        if (floats) {
          return transpose_tile(reinterpret_cast<float*>(to), to_stride, reinterpret_cast<const float*>(from),
                                from_stride, height, width, streamed);
        }
        for (int64_t c = 0; c < width; ++c) {
          convert(to + c * to_stride * destination.element_size(), 1, from + c * source.element_size(),
                  from_stride, height);
        }
      });
    }
    if (streamed) finish_streaming();
  });
}

// Streamed lines cost the same wherever they go, so this walks in the source's order, which the CPU fetches
// ahead.
void stream_runs(const Tensor& destination, const Tensor& source) {
  const StridedLoop loop(source.sizes(), {DimVector(source.strides()), DimVector(destination.strides())});
  const int64_t size = source.element_size();
  parallel_for(0, loop.numel(), 2 * kTaskElements, [&](int64_t begin, int64_t end) {
    loop.for_each_run(begin, end, [&](const StridedLoop::Offsets& at, int64_t count) {
      copy_bytes(host_bytes(destination) + at[1] * size, host_bytes(source) + at[0] * size, count * size,
                 true);
    });
    finish_streaming();
  });
}

bool suits_streaming(const Tensor& destination, const Tensor& source, const StridedLoop& loop) {
  return outgrows_cache(destination) && destination.dtype() == source.dtype() && is_dense(destination) &&
         is_dense(source) && !ranges_intersect(destination, source) && loop.run_stride(1) == 1 &&
         covers_whole_lines(host_bytes(destination), loop.run_length() * source.element_size());
}

}  // namespace

void strided_copy(const Tensor& destination, const Tensor& source) {
  const ConvertRun convert = converter(destination.dtype(), source.dtype());
  char* to = host_bytes(destination);
  const char* from = host_bytes(source);
  if (destination.numel() <= kTaskElements && destination.is_contiguous() && source.is_contiguous()) {
    convert(to, 1, from, 1, destination.numel());
    return;
  }

  const StridedLoop loop(destination.sizes(),
                         {DimVector(destination.strides()), DimVector(source.strides())});
  if (loop.run_stride(0) == 1 && loop.run_stride(1) > 1) {
    for (size_t d = 1; d < loop.dims().size(); ++d) {
      if (loop.dims()[d].strides[1] == 1) return copy_transposed(destination, source, loop, d);
    }
  }
  if (suits_streaming(destination, source, loop)) return stream_runs(destination, source);
  const int64_t to_size = destination.element_size();
  const int64_t from_size = source.element_size();
  parallel_for(0, loop.numel(), 2 * kTaskElements, [&](int64_t begin, int64_t end) {
    loop.for_each_run(begin, end, [&](const StridedLoop::Offsets& at, int64_t count) {
      convert(to + at[0] * to_size, loop.run_stride(0), from + at[1] * from_size, loop.run_stride(1), count);
    });
  });
}

}  // namespace tenon::detail
