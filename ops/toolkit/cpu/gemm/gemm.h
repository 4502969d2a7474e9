// Matrix products in any dtype of numbers.
#pragma once

#include <functional>

#include "tile.h"

namespace tenon::cpu {

/// A batch of matrices with any steps.
struct Matrices : MatrixRef {
  Matrices(const MatrixRef& first = {}, int64_t batch_step = 0) : MatrixRef(first), batch_step(batch_step) {}

  MatrixRef at(int64_t batch, int64_t row, int64_t column) const {
    MatrixRef part = from(row, column);
    part.data += batch * batch_step * element_size(dtype);
    return part;
  }

  int64_t batch_step;
};

/// The right side of a product, laid out as the micro-kernel reads it. A caller that multiplies by one matrix
/// many times keeps this. It is a copy, so it does not follow later writes to the matrix.
class PackedMatrix {
 public:
  PackedMatrix(const MatrixRef& b, int64_t k, int64_t n);

  /// The panels from `column` on, of the layer that starts at `k`. The column starts a panel.
  const char* panels(int64_t k, int64_t column) const;

 private:
  const TileKernels& kernels_;
  int64_t k_;
  int64_t padded_columns_;
  Tensor words_;
};

/// Called for each range of C's elements once that range has its final values. The call runs on the thread
/// that computed the range, so the values are still in that thread's cache.
using Epilogue = std::function<void(int64_t first, int64_t count)>;

/// Gives the part of B that has these rows and columns, for a B that is not stored as a plain matrix. The
/// part may lie in the calling thread's Scratch::Decoded.
using Decoder = std::function<MatrixRef(Span rows, Span columns)>;

/// C = A B for each of a batch: A is m x k, B is k x n and C is contiguous. No size is 0. B's dtype decides
/// the arithmetic (see tile_kernels), and A is converted to match. The sums are rounded once, to C's dtype.
struct Product {
  int64_t batch = 1;
  int64_t m;
  int64_t n;
  int64_t k;
  Matrices a;
  Matrices b;
  void* c;
  Dtype c_dtype;
  /// In the dtype of the sums. It is added to every row of C, unless null.
  const void* bias = nullptr;
  const Epilogue* epilogue = nullptr;
  /// Unless null, B already packed. The batch is then 1.
  const PackedMatrix* packed = nullptr;
  /// Unless null, the source of B, of which `b` then gives only the dtype. Only grouped_gemm accepts it.
  const Decoder* decoder = nullptr;

  const TileKernels& kernels() const { return tile_kernels(b.dtype); }
  char* c_at(int64_t matrix, int64_t row, int64_t column) const {
    return static_cast<char*>(c) + ((matrix * m + row) * n + column) * element_size(c_dtype);
  }
};

void gemm(const Product& product);

/// Products of any sizes in one parallel loop. Each gets tasks in proportion to its work.
void grouped_gemm(ArrayRef<Product> products);

}  // namespace tenon::cpu
