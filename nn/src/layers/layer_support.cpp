#include "layer_support.h"

#include <algorithm>
#include <cmath>

namespace tenon::nn {
namespace {

template <class T>
std::string tuple_text(ArrayRef<T> values) {
  std::string items;
  for (const T value : values) items += (items.empty() ? "" : ", ") + text(value);
  return "(" + items + (values.size() == 1 ? ",)" : ")");
}

}  // namespace

void initialise_by_fan_in(const Tensor& weight, const Tensor& bias) {
  const NoGradGuard no_grad;
  const double fan_in = weight.numel() == 0 ? 0 : static_cast<double>(weight[0].numel());
  const double bound = fan_in == 0 ? 0 : 1 / std::sqrt(fan_in);
  weight.uniform_(-bound, bound);
  if (bias.defined()) bias.uniform_(-bound, bound);
}

std::string text(bool flag) { return flag ? "True" : "False"; }
std::string text(int64_t number) { return detail::number_text(number); }

std::string text(double number) {
  const std::string digits = detail::number_text(number);
  return digits.find_first_not_of("-0123456789") == std::string::npos ? digits + ".0" : digits;
}

std::string text(IntArrayRef sizes) { return tuple_text(sizes); }
std::string text(ArrayRef<double> numbers) { return tuple_text(numbers); }

std::string brief_text(IntArrayRef sizes) {
  return std::ranges::count(sizes, sizes.front()) == std::ssize(sizes) ? text(sizes[0]) : text(sizes);
}

std::string setting_if(bool shown, const char* name, const std::string& value) {
  return shown ? message(", {}={}", {name, value}) : "";
}

}  // namespace tenon::nn
