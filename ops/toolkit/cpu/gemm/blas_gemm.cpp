// Products by OpenBLAS, single-threaded on tiles of C that the shape alone fixes. Tenon's pool spreads the
// tiles.

#include <algorithm>
#include <atomic>
#include <string_view>

#include "core/src/tensor/layout.h"
#include "gemm.h"
#include "openblas.h"
#include "tenon/parallel.h"
#include "tile.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kTileSize = 256;
constexpr int64_t kLargeSize = 1024;
constexpr int64_t kTaskProducts = 100'000;

// On a CPU newer than itself, OpenBLAS falls back to narrower kernels than ours.
bool blas_uses_full_width() {
  const std::string_view core = TENON_LOADED(openblas, openblas_get_corename)();
  const bool avx512 = core == "SkylakeX" || core == "Cooperlake" || core == "SapphireRapids";
  const bool avx2 = core == "Haswell" || core == "Zen";
  return avx512 || tile_kernels().lanes <= (avx2 ? 8 : 4);
}

template <class T>
struct BlasOperand {
  BlasOperand(const Matrices<T>& matrices, int64_t rows, int64_t columns) {
    const bool by_rows = columns == 1
                             ? rows == 1 || matrices.row_step > 0
                             : matrices.column_step == 1 && (rows == 1 || matrices.row_step >= columns);
    transpose = by_rows ? CblasNoTrans : CblasTrans;
    if (by_rows) {
      step = static_cast<blasint>(rows == 1 ? columns : matrices.row_step);
    } else {
      step = static_cast<blasint>(matrices.column_step);
    }
  }

  CBLAS_TRANSPOSE transpose;
  blasint step;
};

}  // namespace

bool prefers_blas(const Product<float>& product) {
  if (std::min({product.m, product.n, product.k}) <= kLargeSize) return false;
  const BlasSession session(1);
  const BlasTurn turn(session);
  return turn.is_granted() && openblas_runs_side_by_side() && blas_uses_full_width();
}

template <class T>
bool blas_gemm(const Product<T>& p) {
  TENON_CHECK(std::max({p.n, p.k, p.a.row_step, p.a.column_step, p.b.row_step, p.b.column_step}) <= INT32_MAX,
              "a size or stride of this matrix product does not fit in the 32 bits of OpenBLAS's integers");
  const BlasOperand<T> a(p.a, p.m, p.k);
  const BlasOperand<T> b(p.b, p.k, p.n);
  const int64_t row_tiles = detail::ceil_div(p.m, kTileSize);
  const int64_t column_tiles = detail::ceil_div(p.n, kTileSize);
  const int64_t grain = kTaskProducts / (std::min(p.m, kTileSize) * std::min(p.n, kTileSize) * p.k);
  const int64_t tiles = p.batch * row_tiles * column_tiles;
  const BlasSession session(
      std::min<int64_t>(get_num_threads(), detail::ceil_div(tiles, std::max<int64_t>(grain, 1))));
  std::atomic<bool> complete = true;
  parallel_for(0, tiles, grain, [&](int64_t begin, int64_t end) {
    const BlasTurn turn(session);
    if (!turn.is_granted()) return complete.store(false);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t batch = task / column_tiles / row_tiles;
      const int64_t row = task / column_tiles % row_tiles * kTileSize;
      const int64_t column = task % column_tiles * kTileSize;
      const auto rows = static_cast<blasint>(std::min(kTileSize, p.m - row));
      const auto columns = static_cast<blasint>(std::min(kTileSize, p.n - column));
      T* c = p.c + (batch * p.m + row) * p.n + column;
      for (int64_t r = 0; p.bias != nullptr && r < rows; ++r) {
        std::copy_n(p.bias + column, columns, c + r * p.n);
      }
      const auto call = [&](auto gemm) {
        gemm(CblasRowMajor, a.transpose, b.transpose, rows, columns, static_cast<blasint>(p.k), 1,
             p.a.at(batch, row, 0), a.step, p.b.at(batch, 0, column), b.step, p.bias ? 1 : 0, c,
             static_cast<blasint>(p.n));
      };
      if constexpr (std::is_same_v<T, float>) {
        call(TENON_LOADED(openblas, cblas_sgemm));
      } else {
        call(TENON_LOADED(openblas, cblas_dgemm));
      }
    }
  });
  return complete;
}

template bool blas_gemm(const Product<float>&);
template bool blas_gemm(const Product<double>&);

}  // namespace tenon::cpu
