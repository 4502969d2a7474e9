// What the built-in modules share: the default initialisation, and settings spelt as Python prints them.
#pragma once

#include <optional>
#include <string>

#include "tenon/grad_mode.h"
#include "tenon/nn/module.h"
#include "tenon/ops.h"

namespace tenon::nn {

using detail::message;

/// Uniform within 1 / sqrt(the elements of `weight[0]`), for both.
void initialise_by_fan_in(const Tensor& weight, const Tensor& bias);

/// The layout that a 2-D convolution module gives its output, for an input [N,C,H,W] or [C,H,W].
MemoryFormat output_format(const Module& convolution, const Tensor& input);

std::string text(bool flag);
std::string text(int64_t number);
std::string text(double number);
/// As a tuple: `(3,)` or `(3, 5)`.
std::string text(IntArrayRef sizes);
std::string text(ArrayRef<double> numbers);
template <class T>
std::string text(const std::optional<T>& value) {
  return value ? text(*value) : "None";
}

/// One number if all are equal, as they are most often given.
std::string brief_text(IntArrayRef sizes);

/// `, name=value` for a setting that is `shown`.
std::string setting_if(bool shown, const char* name, const std::string& value);

}  // namespace tenon::nn
