// Each matrix of a batch is copied into LAPACK's layout, by columns, and factored there.

#include <cmath>
#include <numeric>

#include "elimination.h"
#include "ops/linalg/ops.h"
#include "ops/support/rules.h"

namespace tenon::cpu {
namespace {

using lapack::Routine;

// A tensor's matrices or vectors, by their number in a batch of that rank.
class Items {
 public:
  Items(const Tensor& tensor, int64_t batch_rank) {
    if (!tensor.defined()) return;
    sizes_ = tensor.sizes().slice(0, batch_rank);
    strides_ = tensor.strides();
    first_ = {elements<char>(tensor), tensor.dtype(), tensor.dim() - batch_rank == 2 ? tensor.stride(-2) : 0,
              tensor.stride(-1)};
    element_size_ = tensor.element_size();
  }

  MatrixRef operator[](int64_t index) const {
    int64_t offset = 0;
    for (int64_t d = std::ssize(sizes_) - 1; d > 0; index /= sizes_[d--])
      offset += index % sizes_[d] * strides_[d];
    MatrixRef item = first_;
    item.data += (offset + index * strides_[0]) * element_size_;
    return item;
  }

 private:
  IntArrayRef sizes_;
  IntArrayRef strides_;
  MatrixRef first_ = {};
  int64_t element_size_ = 0;
};

// The first argument of a kernel.
struct Batch {
  const Tensor& tensor;
  int64_t rows = tensor.size(-2);
  int64_t columns = tensor.size(-1);
  Items matrices = of(tensor);

  Items of(const Tensor& other) const { return {other, tensor.dim() - 2}; }
  std::string name(int64_t index) const { return name_of_matrix(batch_of(tensor), index); }
  bool is_large() const { return std::min(rows, columns) > kPieceSide; }

  // Calls `work<T>(index)` for each matrix: in parallel, unless `work` uses the threads itself.
  template <class Work>
  void for_each(bool uses_threads, const Work& work) const {
    const auto run = [&](int64_t begin, int64_t end) {
      const bool is_double = tensor.dtype() == kFloat64;
      for (int64_t i = begin; i < end; ++i)
        is_double ? work.template operator()<double>(i) : work.template operator()<float>(i);
    };
    const int64_t count = detail::checked_numel(batch_of(tensor));
    lapack::with_single_threaded_library([&] {
      uses_threads ? run(0, count)
                   : lapack::in_parallel(count, std::max<int64_t>(2048 / (rows * columns + 16), 1), run);
    });
  }
};

// Calls `routine(work, length)` twice: once to ask how much working memory it wants.
template <class T, class Call>
int with_workspace(const Call& routine) {
  T wanted = 0;
  routine(&wanted, -1);
  // A float32 may have rounded the length down.
  const double length = std::ceil(static_cast<double>(wanted) * (1 + 0x1p-20)) + 1;
  TENON_CHECK(length <= INT32_MAX,
              "the matrix is too large for LAPACK, whose working memory has a 32-bit length");
  return routine(task_scratch<T>(static_cast<int64_t>(length)), static_cast<int>(length));
}

// LAPACK's iterations need not end on other values.
template <class T>
void check_finite(const ByColumns<T>& matrix, const Batch& batch, int64_t index) {
  TENON_CHECK(
      std::all_of(matrix.first, matrix.first + matrix.size(), [](T value) { return std::isfinite(value); }),
      "{} holds a NaN or an infinity", batch.name(index));
}

template <class T>
void clear_below_diagonal(const Submatrix<T>& a) {
  for (int column = 0; column < a.columns; ++column) {
    for (int row = column + 1; row < a.rows; ++row) a.at(row, column) = 0;
  }
}

// Its upper triangle is the part of a symmetric matrix that is to be read, and the rest is 0.
template <class T>
struct UpperTriangle : ByColumns<T> {
  UpperTriangle(const Batch& batch, int64_t index, int64_t triangle)
      : ByColumns<T>(static_cast<Triangle>(triangle) == Triangle::Upper ? batch.matrices[index]
                                                                        : batch.matrices[index].transposed(),
                     batch.rows, batch.rows) {
    for (int column = 1; column < batch.rows && static_cast<Triangle>(triangle) == Triangle::Both; ++column) {
      for (int row = 0; row < column; ++row)
        this->at(row, column) = (this->at(row, column) + this->at(column, row)) / 2;
    }
    clear_below_diagonal(*this);
    check_finite(*this, batch, index);
  }
};

// A vector's sign is free, so its largest element is made positive. Returns the factor that does so.
template <class T>
T sign_to_fix(const T* vector, int64_t length, int64_t step) {
  T largest = 0;
  for (int64_t i = 0; i < length; ++i) {
    if (std::abs(vector[i * step]) > std::abs(largest)) largest = vector[i * step];
  }
  return largest < 0 ? -1 : 1;
}

void solve_kernel(Tensor& out, const Tensor& a, const Tensor& b) {
  const Batch batch{a};
  batch.for_each(batch.is_large(),
                 [&, given = batch.of(b), solutions = batch.of(out), count = b.size(-1)]<class T>(int64_t i) {
                   const ByColumns<T> matrix(batch.matrices[i], batch.rows, batch.rows);
                   const ByColumns<T> sides(given[i], batch.rows, count);
                   const ByColumns<int> pivots(batch.rows, 1);
                   TENON_CHECK(factor_lu<T>(matrix, pivots.first), "{} is singular", batch.name(i));
                   exchange_rows<T>(sides, pivots.first, sides.rows);
                   substitute<T>(matrix, sides, /*upper*/ false, /*unit*/ true);
                   substitute<T>(matrix, sides, /*upper*/ true, /*unit*/ false);
                   sides.write_to(solutions[i]);
                 });
}

void triangular_kernel(Tensor& out, const Tensor& a, const Tensor& b, bool upper, bool unit) {
  const Batch batch{a};
  // A matrix that is stored by rows is copied as it lies, and read as a transpose.
  const bool is_turned = a.stride(-1) == 1;
  batch.for_each(batch.is_large(),
                 [&, given = batch.of(b), solutions = batch.of(out), count = b.size(-1)]<class T>(int64_t i) {
                   const ByColumns<T> matrix(is_turned ? batch.matrices[i].transposed() : batch.matrices[i],
                                             batch.rows, batch.rows);
                   const ByColumns<T> sides(given[i], batch.rows, count);
                   for (int k = 0; k < matrix.rows && !unit; ++k)
                     TENON_CHECK(matrix.at(k, k) != 0,
                                 "{} is singular, since element {} of its diagonal is 0", batch.name(i), k);
                   substitute<T>(is_turned ? matrix.transposed() : Submatrix<T>(matrix), sides, upper, unit);
                   sides.write_to(solutions[i]);
                 });
}

void cholesky_kernel(Tensor& out, const Tensor& a, int64_t triangle) {
  const Batch batch{a};
  batch.for_each(batch.is_large(), [&, factors = batch.of(out)]<class T>(int64_t i) {
    const UpperTriangle<T> upper(batch, i, triangle);
    const int side = factor_cholesky<T>(upper);
    TENON_CHECK(side == 0, "{} is not positive definite, as its first {} rows and columns show",
                batch.name(i), side);
    if (batch.is_large()) clear_below_diagonal<T>(upper);
    upper.write_to(factors[i].transposed());
  });
}

void lu_kernel(op::TensorPair& out, const Tensor& a) {
  const Batch batch{a};
  batch.for_each(batch.is_large(), [&, factors = batch.of(std::get<0>(out)),
                                    pivots = batch.of(std::get<1>(out))]<class T>(int64_t i) {
    const ByColumns<T> matrix(batch.matrices[i], batch.rows, batch.columns);
    factor_lu<T>(matrix, reinterpret_cast<int*>(pivots[i].data));
    matrix.write_to(factors[i]);
  });
}

void det_kernel(Tensor& out, const Tensor& a) {
  const Batch batch{a};
  batch.for_each(batch.is_large(), [&, results = elements<char>(out)]<class T>(int64_t i) {
    const ByColumns<T> matrix(batch.matrices[i], batch.rows, batch.rows);
    const ByColumns<int> pivots(batch.rows, 1);
    factor_lu<T>(matrix, pivots.first);
    double product = 1;
    for (int k = 0; k < matrix.rows; ++k)
      product *= matrix.at(k, k) * static_cast<T>(pivots.first[k] == k + 1 ? 1 : -1);
    reinterpret_cast<T*>(results)[i] = static_cast<T>(product);
  });
}

void order_kernel(Tensor& out, const Tensor& pivots, int64_t rows) {
  for (int64_t index = 0; index < out.numel() / std::max<int64_t>(rows, 1); ++index) {
    const MatrixRef exchanges = Items(pivots, pivots.dim() - 1)[index];
    int64_t* const order = elements<int64_t>(out) + index * rows;
    std::iota(order, order + rows, 0);
    for (int64_t row = 0; row < pivots.size(-1); ++row) {
      const int partner = reinterpret_cast<const int*>(exchanges.data)[row * exchanges.column_step];
      TENON_CHECK(partner >= 1 && partner <= rows, "each pivot must be from 1 to {}, got {}", rows, partner);
      std::swap(order[row], order[partner - 1]);
    }
  }
}

void qr_kernel(op::TensorPair& out, const Tensor& a, bool /*complete*/) {
  const Batch batch{a};
  batch.for_each(false, [&]<class T>(int64_t index) {
    static const Routine<T> factor("geqrf"), form("orgqr");
    const auto& [all_q, all_r] = out;
    ByColumns<T> matrix(batch.matrices[index], batch.rows, batch.columns);
    const int count = std::min(matrix.rows, matrix.columns);
    std::vector<T> scales(count);
    with_workspace<T>([&](T* work, int length) {
      return factor(matrix.rows, matrix.columns, matrix.first, matrix.column_step, scales.data(), work,
                    length);
    });
    ByColumns<T> r(all_r.size(-2), batch.columns);
    r.clear();
    for (int64_t column = 0; column < batch.columns && count > 0; ++column)
      std::copy_n(&matrix.at(0, column), std::min<int64_t>(column + 1, count), &r.at(0, column));
    r.write_to(batch.of(all_r)[index]);
    ByColumns<T> q(batch.rows, all_q.size(-1));
    q.clear();
    std::copy_n(matrix.first, batch.rows * count, q.first);
    with_workspace<T>([&](T* work, int length) {
      return form(q.rows, q.columns, count, q.first, q.column_step, scales.data(), work, length);
    });
    q.write_to(batch.of(all_q)[index]);
  });
}

void eigh_kernel(op::TensorPair& out, const Tensor& a, int64_t triangle, bool with_vectors) {
  const Batch batch{a};
  batch.for_each(false, [&]<class T>(int64_t index) {
    static const Routine<T> decompose("syevd");
    const UpperTriangle<T> vectors(batch, index, triangle);
    ByColumns<T> values(1, batch.rows);
    std::vector<int> integers(3 + 5 * batch.rows);
    const int failures = with_workspace<T>([&](T* work, int length) {
      return decompose(with_vectors ? 'V' : 'N', 'U', vectors.rows, vectors.first, vectors.column_step,
                       values.first, work, length, integers.data(), static_cast<int>(integers.size()));
    });
    TENON_CHECK(failures == 0, "the eigenvalues of {} did not converge", batch.name(index));
    values.write_to(batch.of(std::get<0>(out))[index]);
    if (!with_vectors) return;
    for (int64_t column = 0; column < batch.rows; ++column) {
      const T sign = sign_to_fix(&vectors.at(0, column), batch.rows, 1);
      for (int64_t row = 0; row < batch.rows; ++row) vectors.at(row, column) *= sign;
    }
    vectors.write_to(batch.of(std::get<1>(out))[index]);
  });
}

void svd_kernel(op::TensorTriple& out, const Tensor& a, bool full, bool with_vectors) {
  const Batch batch{a};
  batch.for_each(false, [&]<class T>(int64_t index) {
    static const Routine<T> decompose("gesdd");
    const auto& [all_u, all_values, all_vh] = out;
    ByColumns<T> matrix(batch.matrices[index], batch.rows, batch.columns);
    check_finite(matrix, batch, index);
    ByColumns<T> values(1, all_values.size(-1));
    ByColumns<T> u(batch.rows, with_vectors ? all_u.size(-1) : 0);
    ByColumns<T> vh(with_vectors ? all_vh.size(-2) : 0, batch.columns);
    // LAPACK writes nothing for an empty matrix, to which any basis belongs.
    for (ByColumns<T>* basis : {&u, &vh}) {
      basis->clear();
      for (int i = 0; i < std::min(basis->rows, basis->columns); ++i) basis->at(i, i) = 1;
    }
    std::vector<int> integers(8 * values.size());
    const char job = !with_vectors ? 'N' : full ? 'A' : 'S';
    const int failures = with_workspace<T>([&](T* work, int length) {
      return decompose(job, matrix.rows, matrix.columns, matrix.first, matrix.column_step, values.first,
                       u.first, u.column_step, vh.first, vh.column_step, work, length, integers.data());
    });
    TENON_CHECK(failures == 0, "the singular values of {} did not converge", batch.name(index));
    values.write_to(batch.of(all_values)[index]);
    if (!with_vectors) return;
    for (int64_t pair = 0; pair < values.columns; ++pair) {
      const T sign = sign_to_fix(&vh.at(pair, 0), batch.columns, vh.column_step);
      for (int64_t column = 0; column < batch.columns; ++column) vh.at(pair, column) *= sign;
      for (int64_t row = 0; row < batch.rows; ++row) u.at(row, pair) *= sign;
    }
    u.write_to(batch.of(all_u)[index]);
    vh.write_to(batch.of(all_vh)[index]);
  });
}

}  // namespace

void add_linalg_kernels() {
  op::det.add_kernel(kCPU, {kFloat32, kFloat64}, det_kernel);
  op::solve.add_kernel(kCPU, kFloatingDtypes, solve_kernel);
  op::solve_triangular.add_kernel(kCPU, kFloatingDtypes, triangular_kernel);
  op::cholesky.add_kernel(kCPU, kFloatingDtypes, cholesky_kernel);
  op::lu_factor.add_kernel(kCPU, kFloatingDtypes, lu_kernel);
  op::order_of_rows.add_kernel(kCPU, kInt32, order_kernel);
  op::qr.add_kernel(kCPU, kFloatingDtypes, qr_kernel);
  op::eigh.add_kernel(kCPU, kFloatingDtypes, eigh_kernel);
  op::svd.add_kernel(kCPU, kFloatingDtypes, svd_kernel);
}

}  // namespace tenon::cpu
