#pragma once

#include <algorithm>
#include <array>

#include "tenon/tensor.h"

namespace tenon::detail {

/// About how many elements a task of a memory-bound kernel should take: some microseconds of work.
inline constexpr int64_t kTaskElements = 16384;

/// Walks up to four strided operands of one shape together, in the memory order of the first.
/// Dimensions that every operand crosses evenly are merged, so the innermost runs are as long as can be.
class StridedLoop {
 public:
  static constexpr int kMaxOperands = 4;
  using Offsets = std::array<int64_t, kMaxOperands>;

  struct Dim {
    int64_t size;
    Offsets strides;
  };

  /// `sizes` holds at least one element.
  StridedLoop(IntArrayRef sizes, ArrayRef<DimVector> operand_strides);

  int64_t numel() const { return numel_; }
  /// Innermost first; there is at least one.
  const SmallVector<Dim, 5>& dims() const { return dims_; }
  int64_t run_length() const { return dims_[0].size; }
  int64_t run_stride(int operand) const { return dims_[0].strides[operand]; }

  /// Takes one dimension out of the walk, for the caller to handle.
  Dim extract(size_t dim);

  /// Calls `body(offsets, count)` for each innermost run within positions [begin, end) of the walk. The range
  /// must not be empty.
  template <class Body>
  void for_each_run(int64_t begin, int64_t end, const Body& body) const {
    DimVector index(dims_.size(), 0);
    Offsets offsets{};
    for (int64_t d = 0, rest = begin; rest > 0; rest /= dims_[d++].size) {
      index[d] = rest % dims_[d].size;
      advance(offsets, d, index[d]);
    }
    while (true) {
      const int64_t count = std::min(end - begin, run_length() - index[0]);
      body(offsets, count);
      begin += count;
      if (begin >= end) return;
      size_t d = 0;
      do {
        advance(offsets, d, -index[d]);
        index[d++] = 0;
      } while (index[d] + 1 == dims_[d].size);
      ++index[d];
      advance(offsets, d, 1);
    }
  }

 private:
  void advance(Offsets& offsets, size_t dim, int64_t steps) const {
    for (int i = 0; i < kMaxOperands; ++i) offsets[i] += steps * dims_[dim].strides[i];
  }

  SmallVector<Dim, 5> dims_;
  int64_t numel_ = 1;
};

}  // namespace tenon::detail
