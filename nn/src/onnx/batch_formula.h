// A constant as a function of the batch size n, found from its values at a few sizes.
#pragma once

#include <array>
#include <optional>

#include "graph.h"

namespace tenon::onnx {

class BatchFormula {
 public:
  static constexpr int64_t kPeriod = 16;

  struct Point {
    int64_t batch;
    Tensor value;
  };

  /// Each element of a tensor of integers may be a polynomial of degree 2, as sizes are. A single number may
  /// also be (a n^q + b)^p for a few p and q, as in 1 / n, 1 / sqrt(n) and n / (n - 1). There must be at
  /// least four points, in rising order of their batch sizes.
  ///
  /// If the first points are at the sizes from 2 to kPeriod + 3, each element may also grow by the same
  /// integer in each kPeriod sizes, as n / 2 and the ceiling of 1.25 n do.
  static std::optional<BatchFormula> fit(ArrayRef<Point> points);
  static std::string describe(ArrayRef<Point> points);

  bool gives(const Point& point) const;
  /// Adds the nodes that compute the constant from `batch`, an int64 number.
  Wire add_to(Graph& graph, Wire batch) const;
  /// For a shape in which one size varies: the shape with -1 there. Otherwise undefined.
  Tensor with_one_unknown() const;

 private:
  Dtype dtype_ = kInt64;
  /// For a polynomial, the int64 factors of 1, n and n^2.
  std::array<Tensor, 3> factors_;
  /// For a periodic formula, the values at the sizes below kPeriod, and what each period adds.
  Tensor first_period_;
  Tensor growth_;
  /// For a single real number.
  double a_ = 0;
  double b_ = 0;
  double p_ = 1;
  double q_ = 1;
};

}  // namespace tenon::onnx
