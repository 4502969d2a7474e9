// Products in the spelling of linalg.

#include "ops/support/rules.h"

namespace tenon {
namespace {

// The cheapest way to multiply each run of a chain of matrices.
class ChainOrder {
 public:
  explicit ChainOrder(TensorList matrices) : matrices_(matrices), runs_(matrices.size() * matrices.size()) {
    for (size_t last = 1; last < matrices.size(); ++last) {
      for (size_t first = last; first-- > 0;) {
        const auto results =
            static_cast<double>(matrices[first].size(0)) * static_cast<double>(matrices[last].size(1));
        for (size_t cut = first; cut < last; ++cut) {
          const double cost = run(first, cut).cost + run(cut + 1, last).cost +
                              results * static_cast<double>(matrices[cut].size(1));
          if (cut == first || cost < run(first, last).cost) run(first, last) = {cost, cut};
        }
      }
    }
  }

  Tensor product(size_t first, size_t last) {
    if (first == last) return matrices_[first];
    const size_t cut = run(first, last).cut;
    return product(first, cut).mm(product(cut + 1, last));
  }

 private:
  struct Run {
    double cost = 0;
    /// The last matrix of the left factor.
    size_t cut = 0;
  };

  Run& run(size_t first, size_t last) { return runs_[first * matrices_.size() + last]; }

  TensorList matrices_;
  std::vector<Run> runs_;
};

}  // namespace

Tensor linalg_vecdot(const Tensor& x, const Tensor& y, int64_t dim) {
  return named("linalg_vecdot", [&] {
    check_floating("x", x);
    check_same_dtype("x", x, "y", y);
    return (widen(x) * widen(y)).sum(dim).to(x.dtype());
  });
}

Tensor linalg_multi_dot(TensorList tensors) {
  return named("linalg_multi_dot", [&] {
    TENON_CHECK(tensors.size() >= 2, "needs at least 2 tensors, got {}", tensors.size());
    std::vector<Tensor> matrices = tensors.vec();
    if (tensors.front().dim() == 1) matrices.front() = tensors.front().unsqueeze(0);
    if (tensors.back().dim() == 1) matrices.back() = tensors.back().unsqueeze(1);
    for (const Tensor& matrix : matrices)
      TENON_CHECK(matrix.dim() == 2, "needs matrices, got shape {}", matrix.sizes());
    Tensor product = ChainOrder(matrices).product(0, matrices.size() - 1);
    if (tensors.back().dim() == 1) product = product.squeeze(1);
    return tensors.front().dim() == 1 ? product.squeeze(0) : product;
  });
}

}  // namespace tenon
