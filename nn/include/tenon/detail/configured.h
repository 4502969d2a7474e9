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

/// Marks a constructor that takes the first option by position. Such a constructor is a template, so that
/// `{.p = 0.25}` can only mean the options.
template <class T>
concept PlainNumber = std::is_arithmetic_v<T>;

}  // namespace tenon::detail
