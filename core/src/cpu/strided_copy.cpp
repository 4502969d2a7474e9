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
void transpose_tile(MatrixRef to, MatrixRef from, int64_t rows, int64_t columns, bool streamed) {
  constexpr int64_t kLineBytes = 64;
  if (to.row_step <= kTile || columns < kTile) return copy_matrix(to, from, rows, columns);
  for (int64_t r = 0; r < rows; r += kLineBytes / element_size(from.dtype)) {
    for (int64_t c = 0; c < kTile; ++c) __builtin_prefetch(from.from(r, c).data, 0, 2);
  }
  alignas(kLineBytes) char buffer[kTile * kTile * sizeof(double)];
  const MatrixRef turned{buffer, to.dtype, kTile};
  copy_matrix(turned, from, rows, kTile);
  if (!streamed) return copy_matrix(to, turned, rows, kTile);
  for (int64_t r = 0; r < rows; ++r)
    copy_bytes(to.from(r).data, turned.from(r).data, kTile * element_size(to.dtype), true);
}

// Copies the loop's first dimension and `other` in tiles. Square tiles use every cache line in full where the
// source is contiguous along `other`, and tall ones spare a call for each run where the runs are short.
void copy_in_tiles(const Tensor& destination, const Tensor& source, StridedLoop loop, size_t other) {
  const StridedLoop::Dim rows = loop.extract(other);
  const StridedLoop::Dim columns = loop.extract(0);
  const bool transposes = columns.strides[1] > 1 && rows.strides[1] == 1;
  // A tile that is thin one way is longer the other way.
  const int64_t height = kTile * std::max<int64_t>(kTile / columns.size, 1);
  const int64_t width = transposes ? kTile * std::max<int64_t>(kTile / 4 / rows.size, 1) : columns.size;
  const int64_t row_tiles = ceil_div(rows.size, height);
  const int64_t tiles = ceil_div(columns.size, width) * row_tiles;
  const int64_t tile_elements = std::min(rows.size, height) * std::min(columns.size, width);
  const bool streamed = transposes && outgrows_cache(destination);

  parallel_for(0, loop.numel() * tiles, kTaskElements / tile_elements, [&](int64_t begin, int64_t end) {
    int64_t tile = begin % tiles;
    loop.for_each_run(begin / tiles, ceil_div(end, tiles),
                      [&](const StridedLoop::Offsets& at, int64_t count) {
                        const auto matrix_of = [&](const Tensor& tensor, int operand, int64_t plane) {
                          const int64_t first = at[operand] + plane * loop.run_stride(operand);
                          return MatrixRef{host_bytes(tensor) + first * tensor.element_size(), tensor.dtype(),
                                           rows.strides[operand], columns.strides[operand]};
                        };
                        for (int64_t plane = 0; plane < count; ++plane, tile = 0) {
                          for (; tile < tiles && begin < end; ++tile, ++begin) {
                            const int64_t row = tile % row_tiles * height;
                            const int64_t column = tile / row_tiles * width;
                            const MatrixRef to = matrix_of(destination, 0, plane).from(row, column);
                            const MatrixRef from = matrix_of(source, 1, plane).from(row, column);
                            const int64_t tall = std::min(height, rows.size - row);
                            const int64_t wide = std::min(width, columns.size - column);
                            transposes&& width == kTile ? transpose_tile(to, from, tall, wide, streamed)
                                                        : copy_matrix(to, from, tall, wide);
                          }
                        }
                      });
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
  if (loop.run_stride(0) == 1 && loop.run_stride(1) > 2) {
    for (size_t d = 1; d < loop.dims().size(); ++d) {
      if (loop.dims()[d].strides[1] == 1) return copy_in_tiles(destination, source, loop, d);
    }
  }
  if (suits_streaming(destination, source, loop)) return stream_runs(destination, source);
  if (loop.dims().size() > 1 && loop.run_length() <= kTile)
    return copy_in_tiles(destination, source, loop, 1);
  const int64_t to_size = destination.element_size();
  const int64_t from_size = source.element_size();
  parallel_for(0, loop.numel(), 2 * kTaskElements, [&](int64_t begin, int64_t end) {
    loop.for_each_run(begin, end, [&](const StridedLoop::Offsets& at, int64_t count) {
      convert(to + at[0] * to_size, loop.run_stride(0), from + at[1] * from_size, loop.run_stride(1), count);
    });
  });
}

}  // namespace tenon::detail
