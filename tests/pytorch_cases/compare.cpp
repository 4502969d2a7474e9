#include "compare.h"

#include <fmt/format.h>
#include <tenon/ops.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

namespace tenon::cases {
namespace {

struct Tolerance {
  double relative;
  double absolute;
  double smallest_normal;
};

// float32's are torch.testing's, and float64's are tighter. The 16-bit floats get two units in the last
// place.
Tolerance tolerance_of(Dtype dtype) {
  if (dtype == kFloat16) return {2e-3, 2e-3, 0x1p-14};
  if (dtype == kBFloat16) return {1.6e-2, 1.6e-2, 0x1p-126};
  return dtype == kFloat32 ? Tolerance{1.3e-6, 1e-5, 0x1p-126} : Tolerance{1e-10, 1e-10, 0x1p-1022};
}

template <class Element>
std::vector<Element> elements_of(const Tensor& tensor) {
  const Tensor dense = tensor.detach().to(dtype_of<Element>).contiguous();
  return {dense.data_ptr<Element>(), dense.data_ptr<Element>() + dense.numel()};
}

bool same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

template <class Element>
Fault fault_at(const char* kind, size_t i, Element actual, Element expected) {
  return {kind, fmt::format("element {} is {}, in PyTorch {}", i, actual, expected)};
}

// See "Tolerances" in docs/testing.md.
class Reals {
 public:
  Reals(const Json& expected, Dtype dtype)
      : accuracy_(expected.value("accuracy", "exact")),
        tolerance_(
            tolerance_of(expected.contains("computed_in") ? dtype_from(expected["computed_in"]) : dtype)),
        own_(elements_of<double>(tensor_from(expected.at("values"), dtype))),
        best_(expected.contains("in_float64")
                  ? elements_of<double>(tensor_from(expected["in_float64"], dtype))
                  : own_) {
    if (accuracy_ == "relative") floor_ = tolerance_.smallest_normal * tolerance_.relative;
    if (accuracy_ == "close" || accuracy_ == "summed") floor_ = tolerance_.absolute;
    for (size_t i = 0; accuracy_ == "summed" && i < own_.size(); ++i) {
      if (std::isfinite(best_[i])) floor_ = std::max(floor_, tolerance_.absolute * std::abs(best_[i]));
    }
  }

  std::optional<Fault> check(const std::vector<double>& actual) const {
    std::optional<Fault> lesser;
    for (size_t i = 0; i < actual.size(); ++i) {
      if (!accepts(i, actual[i])) {
        if (std::isfinite(own_[i])) return fault_at("values", i, actual[i], own_[i]);
        lesser = fault_at("non-finite", i, actual[i], own_[i]);
      } else if (!lesser && has_other_zero(i, actual[i])) {
        lesser = fault_at("sign of zero", i, actual[i], own_[i]);
      }
    }
    return lesser;
  }

 private:
  bool accepts(size_t i, double actual) const {
    if (same(actual, own_[i]) || same(actual, best_[i])) return true;
    if (accuracy_ == "exact") return false;
    const auto within = [&](double target, double slack) {
      return std::isfinite(target) &&
             std::abs(actual - target) <= slack + floor_ + tolerance_.relative * std::abs(target);
    };
    const double pytorchs_error = std::abs(own_[i] - best_[i]);
    return within(own_[i], 0) || within(best_[i], std::isfinite(pytorchs_error) ? pytorchs_error : 0);
  }

  // Where terms cancel, the sign of a zero is an accident of their order.
  bool has_other_zero(size_t i, double actual) const {
    const auto differs = [&](double expected) { return std::signbit(actual) != std::signbit(expected); };
    return (accuracy_ == "exact" || accuracy_ == "relative") && actual == 0 && own_[i] == 0 &&
           differs(own_[i]) && differs(best_[i]);
  }

  std::string accuracy_;
  Tolerance tolerance_;
  std::vector<double> own_;   // PyTorch's answer in the dtype
  std::vector<double> best_;  // and in float64, then rounded
  double floor_ = 0;
};

std::optional<Fault> check_integers(const std::vector<int64_t>& actual, const Json& expected) {
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] != expected.at(i)) return fault_at("values", i, actual[i], expected[i].get<int64_t>());
  }
  return std::nullopt;
}

std::optional<Fault> check_range(const Tensor& actual, const Json& range) {
  if (!range.contains("low")) return std::nullopt;  // uninitialised memory is not to be read
  const std::vector<double> values = elements_of<double>(actual);
  std::set<double> row;
  for (size_t i = 0; i < values.size(); ++i) {
    if (range["distinct"] == false || i % actual.size(-1) == 0) row.clear();
    const bool inside = values[i] >= real_from(range["low"]) && values[i] <= real_from(range["high"]);
    if (!inside || !row.insert(values[i]).second) {
      return Fault{"range", fmt::format("element {} is {}, against {}", i, values[i], range.dump())};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Fault> compare(const Tensor& actual, const Json& expected) {
  const Dtype dtype = dtype_from(expected.at("dtype"));
  if (actual.dtype() != dtype) {
    return Fault{"dtype", to_string(actual.dtype()) + ", in PyTorch " + to_string(dtype)};
  }
  if (actual.sizes() != expected.at("sizes").get<std::vector<int64_t>>()) {
    return Fault{"shape", to_string(actual.sizes()) + ", in PyTorch " + expected["sizes"].dump()};
  }
  if (expected.contains("range")) return check_range(actual, expected["range"]);
  if (!is_floating_point(dtype)) return check_integers(elements_of<int64_t>(actual), expected.at("values"));
  return Reals(expected, dtype).check(elements_of<double>(actual));
}

}  // namespace tenon::cases
