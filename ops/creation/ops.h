#pragma once

#include "ops/support/handles.h"

namespace tenon {
namespace op {

// Every back end gets kernels for these three from its Backend::copy and Backend::fill.
inline constinit Binary copy;
inline constinit Op<Tensor(const Tensor&, Device, Dtype, MemoryFormat)> convert;
inline constinit Op<Tensor(const Tensor&, const Scalar&)> fill;
inline constinit Op<Tensor(const Scalar&, const Scalar&, const Scalar&, Device, Dtype)> arange;

inline constinit Op<Tensor(const Tensor&, double, double, RandomStream)> uniform, normal;
inline constinit Op<Tensor(const Tensor&, int64_t, int64_t, RandomStream)> random_integers;
inline constinit Op<Tensor(const Tensor&, double, RandomStream)> dropout;
/// What dropout multiplies the elements that it keeps by.
constexpr double dropout_scale(double p) { return p < 1 ? 1 / (1 - p) : 0; }

}  // namespace op

void declare_conversions();
void declare_factories();
void declare_random();
namespace cpu {
void add_generating_kernels();
}  // namespace cpu

inline void register_creation() {
  declare_conversions();
  declare_factories();
  declare_random();
  cpu::add_generating_kernels();
}

}  // namespace tenon
