// Each matrix of a batch is copied into LAPACK's layout, by columns, and one thread factors it there.

#include <cmath>
#include <numeric>

#include "elimination.h"
#include "ops/linalg/ops.h"
#include "ops/support/rules.h"

namespace tenon::cpu {
namespace {

using lapack::Routine;

// A tensor's matrices or vectors, by their number in the batch.
class Items {
 public:
  Items(const Tensor& tensor, int64_t batch_rank) : tensor_(tensor), batch_rank_(batch_rank) {}

  MatrixRef operator[](int64_t index) const {
    char* first = elements<char>(tensor_);
    const IntArrayRef sizes = tensor_.sizes();
    const IntArrayRef strides = tensor_.strides();
    int64_t offset = 0;
    for (int64_t d = batch_rank_ - 1; d > 0; index /= sizes[d--]) offset += index % sizes[d] * strides[d];
    first += (offset + index * strides[0]) * tensor_.element_size();
    return {first, tensor_.dtype(), tensor_.dim() - batch_rank_ == 2 ? strides[batch_rank_] : 0,
            strides.back()};
  }

 private:
  const Tensor& tensor_;
  int64_t batch_rank_;
};

// One matrix of the first argument.
struct Task {
  const Tensor& a;
  int64_t index;
  int64_t rows = a.size(-2);
  int64_t columns = a.size(-1);

  MatrixRef in(const Tensor& tensor) const { return Items(tensor, a.dim() - 2)[index]; }
  std::string name() const { return name_of_matrix(batch_of(a), index); }
};

template <class Work>
void for_each_task(const Tensor& a, const Work& work) {
  const int64_t side = std::max(a.size(-2), a.size(-1));
  lapack::for_each_matrix(detail::checked_numel(batch_of(a)), std::max<int64_t>(1024 / (side * side + 16), 1),
                          [&](int64_t index) {
                            a.dtype() == kFloat64 ? work.template operator()<double>(Task{a, index})
                                                  : work.template operator()<float>(Task{a, index});
                          });
}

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
void check_finite(const ByColumns<T>& matrix, const Task& task) {
  TENON_CHECK(std::ranges::all_of(matrix.values, [](T value) { return std::isfinite(value); }),
              "{} holds a NaN or an infinity", task.name());
}

// Its lower triangle is the part of the symmetric matrix that is to be read, and the rest is 0.
template <class T>
ByColumns<T> lower_triangle_of(const Task& task, int64_t triangle) {
  const MatrixRef given = task.in(task.a);
  ByColumns<T> lower(static_cast<Triangle>(triangle) == Triangle::Upper ? given.transposed() : given,
                     task.rows, task.rows);
  for (int64_t column = 1; column < task.rows; ++column) {
    for (int64_t row = 0; row < column && static_cast<Triangle>(triangle) == Triangle::Both; ++row)
      lower.at(column, row) = (lower.at(column, row) + lower.at(row, column)) / 2;
    std::fill_n(&lower.at(0, column), column, 0);
  }
  return lower;
}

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
  for_each_task(a, [&]<class T>(const Task& task) {
    ByColumns<T> matrix(task.in(a), task.rows, task.rows);
    ByColumns<T> sides(task.in(b), task.rows, b.size(-1));
    detail::SmallVector<int, kSmallSide> pivots(task.rows, 0);
    TENON_CHECK(factor_lu(matrix, pivots.data()), "{} is singular", task.name());
    for (int column = 0; column < sides.columns; ++column) {
      for (int row = 0; row < sides.rows; ++row)
        std::swap(sides.at(row, column), sides.at(pivots[row] - 1, column));
    }
    substitute(matrix, sides, /*upper*/ false, /*unit*/ true);
    substitute(matrix, sides, /*upper*/ true, /*unit*/ false);
    sides.write_to(task.in(out));
  });
}

void triangular_kernel(Tensor& out, const Tensor& a, const Tensor& b, bool upper, bool unit) {
  for_each_task(a, [&]<class T>(const Task& task) {
    ByColumns<T> matrix(task.in(a), task.rows, task.rows);
    ByColumns<T> sides(task.in(b), task.rows, b.size(-1));
    for (int i = 0; i < matrix.rows && !unit; ++i)
      TENON_CHECK(matrix.at(i, i) != 0, "{} is singular, since element {} of its diagonal is 0", task.name(),
                  i);
    substitute(matrix, sides, upper, unit);
    sides.write_to(task.in(out));
  });
}

void cholesky_kernel(Tensor& out, const Tensor& a, int64_t triangle) {
  for_each_task(a, [&]<class T>(const Task& task) {
    ByColumns<T> lower = lower_triangle_of<T>(task, triangle);
    check_finite(lower, task);
    const int side = factor_cholesky(lower);
    TENON_CHECK(side == 0, "{} is not positive definite, as its first {} rows and columns show", task.name(),
                side);
    lower.write_to(task.in(out));
  });
}

void lu_kernel(op::TensorPair& out, const Tensor& a) {
  for_each_task(a, [&]<class T>(const Task& task) {
    ByColumns<T> matrix(task.in(a), task.rows, task.columns);
    factor_lu(matrix, reinterpret_cast<int*>(task.in(std::get<1>(out)).data));
    matrix.write_to(task.in(std::get<0>(out)));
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
  for_each_task(a, [&]<class T>(const Task& task) {
    static const Routine<T> factor("geqrf"), form("orgqr");
    const auto& [all_q, all_r] = out;
    ByColumns<T> matrix(task.in(a), task.rows, task.columns);
    const int count = std::min(matrix.rows, matrix.columns);
    std::vector<T> scales(count);
    with_workspace<T>([&](T* work, int length) {
      return factor(matrix.rows, matrix.columns, matrix.data(), matrix.step, scales.data(), work, length);
    });
    ByColumns<T> r(all_r.size(-2), task.columns);
    for (int64_t column = 0; column < task.columns && count > 0; ++column)
      std::copy_n(&matrix.at(0, column), std::min<int64_t>(column + 1, count), &r.at(0, column));
    r.write_to(task.in(all_r));
    ByColumns<T> q(task.rows, all_q.size(-1));
    std::copy_n(matrix.data(), task.rows * count, q.data());
    with_workspace<T>([&](T* work, int length) {
      return form(q.rows, q.columns, count, q.data(), q.step, scales.data(), work, length);
    });
    q.write_to(task.in(all_q));
  });
}

void eigh_kernel(op::TensorPair& out, const Tensor& a, int64_t triangle, bool with_vectors) {
  for_each_task(a, [&]<class T>(const Task& task) {
    static const Routine<T> decompose("syevd");
    ByColumns<T> vectors = lower_triangle_of<T>(task, triangle);
    check_finite(vectors, task);
    ByColumns<T> values(1, task.rows);
    std::vector<int> integers(3 + 5 * task.rows);
    const int failures = with_workspace<T>([&](T* work, int length) {
      return decompose(with_vectors ? 'V' : 'N', 'L', vectors.rows, vectors.data(), vectors.step,
                       values.data(), work, length, integers.data(), static_cast<int>(integers.size()));
    });
    TENON_CHECK(failures == 0, "the eigenvalues of {} did not converge", task.name());
    values.write_to(task.in(std::get<0>(out)));
    if (!with_vectors) return;
    for (int64_t column = 0; column < task.rows; ++column) {
      const T sign = sign_to_fix(&vectors.at(0, column), task.rows, 1);
      for (int64_t row = 0; row < task.rows; ++row) vectors.at(row, column) *= sign;
    }
    vectors.write_to(task.in(std::get<1>(out)));
  });
}

void svd_kernel(op::TensorTriple& out, const Tensor& a, bool full, bool with_vectors) {
  for_each_task(a, [&]<class T>(const Task& task) {
    static const Routine<T> decompose("gesdd");
    const auto& [all_u, all_values, all_vh] = out;
    ByColumns<T> matrix(task.in(a), task.rows, task.columns);
    check_finite(matrix, task);
    ByColumns<T> values(1, all_values.size(-1));
    ByColumns<T> u(task.rows, with_vectors ? all_u.size(-1) : 0);
    ByColumns<T> vh(with_vectors ? all_vh.size(-2) : 0, task.columns);
    // LAPACK writes nothing for an empty matrix, to which any basis belongs.
    for (ByColumns<T>* basis : {&u, &vh}) {
      for (int i = 0; i < std::min(basis->rows, basis->columns); ++i) basis->at(i, i) = 1;
    }
    std::vector<int> integers(8 * values.values.size());
    const char job = !with_vectors ? 'N' : full ? 'A' : 'S';
    const int failures = with_workspace<T>([&](T* work, int length) {
      return decompose(job, matrix.rows, matrix.columns, matrix.data(), matrix.step, values.data(), u.data(),
                       u.step, vh.data(), vh.step, work, length, integers.data());
    });
    TENON_CHECK(failures == 0, "the singular values of {} did not converge", task.name());
    values.write_to(task.in(all_values));
    if (!with_vectors) return;
    for (int64_t pair = 0; pair < values.columns; ++pair) {
      const T sign = sign_to_fix(&vh.at(pair, 0), task.columns, vh.step);
      for (int64_t column = 0; column < task.columns; ++column) vh.at(pair, column) *= sign;
      for (int64_t row = 0; row < task.rows; ++row) u.at(row, pair) *= sign;
    }
    u.write_to(task.in(all_u));
    vh.write_to(task.in(all_vh));
  });
}

}  // namespace

void add_linalg_kernels() {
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
