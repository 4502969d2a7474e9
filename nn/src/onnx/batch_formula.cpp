#include "batch_formula.h"

#include <algorithm>
#include <cmath>

#include "tenon/ops.h"

namespace tenon::onnx {

std::optional<BatchFormula> BatchFormula::fit(ArrayRef<Point> points) {
  const Point& first = points[0];
  const Point& last = points.back();
  const auto is_alike = [&](const Point& point) {
    return point.value.sizes() == first.value.sizes() && point.value.dtype() == first.value.dtype();
  };
  if (!std::ranges::all_of(points, is_alike)) return std::nullopt;
  BatchFormula formula;
  formula.dtype_ = first.value.dtype();
  const auto fits = [&] {
    return std::ranges::all_of(points, [&](const Point& point) { return formula.gives(point); });
  };

  // Newton's divided differences. If a division is not exact, the polynomial misses a point.
  const auto slope = [&](size_t i) {
    return (points[i + 1].value.to(kInt64) - points[i].value.to(kInt64))
        .floor_divide(points[i + 1].batch - points[i].batch);
  };
  auto& [fixed, linear, quadratic] = formula.factors_;
  quadratic = (slope(1) - slope(0)).floor_divide(points[2].batch - first.batch);
  linear = slope(0) - quadratic * (first.batch + points[1].batch);
  fixed = first.value.to(kInt64) - (quadratic * first.batch + linear) * first.batch;
  if (fits()) return formula;

  formula.factors_ = {};

  if (points.size() > kPeriod + 2 && points[kPeriod + 1].batch == kPeriod + 3) {
    const auto at = [&](int64_t batch) { return points[batch - 2].value.to(kInt64); };
    formula.growth_ = at(kPeriod + 2) - at(2);
    std::vector<Tensor> values = {at(kPeriod) - formula.growth_, at(kPeriod + 1) - formula.growth_};
    for (int64_t batch = 2; batch < kPeriod; ++batch) values.push_back(at(batch));
    formula.first_period_ = stack(values);
    if (fits()) return formula;
    formula.growth_ = Tensor();
  }

  if (first.value.dim() > 0 || !first.value.is_floating_point()) return std::nullopt;
  for (const double p : {1.0, -1.0, 0.5, -0.5}) {
    for (const double q : {1.0, -1.0, 2.0, -2.0, 0.5, -0.5}) {
      const auto x = [&](const Point& point) { return std::pow(static_cast<double>(point.batch), q); };
      const auto y = [&](const Point& point) { return std::pow(point.value.item<double>(), 1 / p); };
      formula.p_ = p;
      formula.q_ = q;
      formula.a_ = (y(last) - y(first)) / (x(last) - x(first));
      // The point with the smaller x gives b with the less cancellation, and rounding is taken for a b of 0.
      const Point& near = q > 0 ? first : last;
      formula.b_ = y(near) - formula.a_ * x(near);
      if (std::abs(formula.b_) < 1e-6 * std::abs(y(near))) formula.b_ = 0;
      if (fits()) return formula;
    }
  }
  return std::nullopt;
}

std::string BatchFormula::describe(ArrayRef<Point> points) {
  std::string text;
  for (const auto& [batch, value] : points) {
    std::string shown = detail::message("a tensor of shape {}", {value.sizes()});
    if (value.dim() == 0) shown = to_string(value.item());
    if (value.dim() == 1 && value.dtype() == kInt64 && value.numel() <= 8)
      shown = to_string(IntArrayRef(value.data_ptr<int64_t>(), value.numel()));
    text += detail::message("{}{} at batch size {}", {text.empty() ? "" : ", ", shown, batch});
  }
  return text;
}

bool BatchFormula::gives(const Point& point) const {
  const int64_t n = point.batch;
  if (factors_[0].defined())
    return point.value.equal(((factors_[2] * n + factors_[1]) * n + factors_[0]).to(dtype_));
  if (growth_.defined())
    return point.value.equal((first_period_[n % kPeriod] + growth_ * (n / kPeriod)).to(dtype_));
  if (point.value.dim() > 0) return false;
  // The comparison is of the bases, which stay finite where a value such as 1 / (n - 1) does not. The
  // tolerance allows for values that were rounded to float32.
  const auto value = point.value.item<double>();
  const double term = a_ * std::pow(static_cast<double>(n), q_);
  return (value >= 0 || std::abs(p_) == 1) &&
         std::abs(std::pow(value, 1 / p_) - (term + b_)) <= 2e-6 * (std::abs(term) + std::abs(b_));
}

Wire BatchFormula::add_to(Graph& g, Wire batch) const {
  if (growth_.defined()) {
    const Wire start = g.gather(g.constant(first_period_), 0, g.with("Mod", batch, kPeriod));
    return g.cast(g.add("Add", {start, g.add("Mul", {g.with("Div", batch, kPeriod), g.constant(growth_)})}),
                  dtype_);
  }
  if (!factors_[0].defined()) {
    const Wire power = g.with("Pow", g.cast(batch, kFloat64), q_);
    return g.cast(
        g.with("Pow", g.add("Add", {g.add("Mul", {power, g.number(a_, kFloat64)}), g.number(b_, kFloat64)}),
               p_),
        dtype_);
  }
  Wire factor = g.constant(factors_[1]);
  if (factors_[2].any().item<bool>())
    factor = g.add("Add", {g.add("Mul", {batch, g.constant(factors_[2])}), factor});
  return g.cast(g.add("Add", {g.add("Mul", {batch, factor}), g.constant(factors_[0])}), dtype_);
}

Tensor BatchFormula::with_one_unknown() const {
  if (!factors_[0].defined()) return {};
  const Tensor varies = (factors_[1] != 0) | (factors_[2] != 0);
  return varies.sum().item<int64_t>() == 1 ? factors_[0].masked_fill(varies, -1) : Tensor();
}

}  // namespace tenon::onnx
