// Summing a stream of values over broadcast dimensions, without ever holding them all.
#pragma once

#include <vector>

#include "core/src/cpu/strided_loop.h"
#include "core/src/tensor/layout.h"

namespace tenon::cpu {

/// Cuts the positions of a walk into tasks. It sees them as a matrix, whose rows are the walk's outermost
/// dimension or else one row of everything, and gives each task a rectangle.
struct Tiling {
  struct Tile {
    int64_t first_row, end_row, first_column, end_column;
  };

  int64_t rows, columns, tile_rows, tile_columns;

  int64_t tiles_across() const { return detail::ceil_div(columns, tile_columns); }
  int64_t tasks() const { return detail::ceil_div(rows, tile_rows) * tiles_across(); }
  Tile tile(int64_t task) const {
    const int64_t row = task / tiles_across() * tile_rows;
    const int64_t column = task % tiles_across() * tile_columns;
    return {row, std::min(rows, row + tile_rows), column, std::min(columns, column + tile_columns)};
  }
};

/// Each task adds its values, in doubles, to a copy of the part of the result that it reaches. The copies are
/// then added in the order of the tasks, so the threads have no say in the result.
class BroadcastSum {
 public:
  /// Operand 1 of `walk` is `out`, which has no gaps and has stride 0 along the summed dimensions.
  BroadcastSum(Tensor out, detail::StridedLoop walk) : out_(std::move(out)), walk_(std::move(walk)) {}

  /// How many partial sums there would be.
  int64_t partial_count(const Tiling& tiling) const;
  void prepare(const Tiling& tiling);

  void begin_task(int64_t task) const;
  /// Adds the float32 or float64 values of the positions from `begin` on.
  void add(int64_t task, int64_t begin, int64_t count, const void* values, Dtype dtype) const;
  /// Writes the result.
  void finish() const;

 private:
  // The elements of the result from `first` to before `end` have their partial sums from `start` on.
  struct Reach {
    int64_t first;
    int64_t end;
    int64_t start = 0;
  };

  Reach reach_of(int64_t begin, int64_t end) const;
  Reach reach_of(const Tiling& tiling, int64_t task) const;
  template <class T>
  void add_runs(int64_t task, int64_t begin, int64_t count, const T* values) const;

  Tensor out_;
  detail::StridedLoop walk_;
  std::vector<Reach> reaches_;
  Tensor partials_;
};

}  // namespace tenon::cpu
