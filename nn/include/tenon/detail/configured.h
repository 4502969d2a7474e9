#pragma once

#include <type_traits>

#include "tenon/nn/module.h"

namespace tenon::detail {

/// A module whose members are exactly its options.
template <class Options>
struct Configured : nn::Module, Options {
  Configured() = default;
  explicit Configured(const Options& options) : Options(options) {}
};

/// Constrains a constructor that takes the first option positionally. Such a constructor is a template, so
/// that `{.p = 0.25}` always selects the constructor that takes the options struct.
template <class T>
concept PlainNumber = std::is_arithmetic_v<T>;

}  // namespace tenon::detail
