// Shorthands for the samples.cpp of each operator family.
#pragma once

#include "ops/support/families.h"
#include "samples.h"

namespace tenon::detail {

using Ints = std::vector<int64_t>;
using Tensors = std::vector<Tensor>;

inline constexpr RandomStream kStream{7, 11};
inline const Value kAbsent;

inline Tensor x(IntArrayRef sizes) { return variable(sizes); }
inline Tensor constant(IntArrayRef sizes) { return randn(sizes, kFloat64); }
inline Tensor positive(IntArrayRef sizes) { return (rand(sizes, kFloat64) + 0.5).requires_grad_(); }
inline Tensor inside_unit(IntArrayRef sizes) { return (rand(sizes, kFloat64) * 1.6 - 0.8).requires_grad_(); }
inline Tensor integers(IntArrayRef sizes) { return randint(-5, 6, sizes, kInt32); }
inline Tensor mask(IntArrayRef sizes) { return rand(sizes) < 0.5; }

// Small values, since the walk rounds the saved statistics to 16 bits along with everything else.
inline Tensor modest(IntArrayRef sizes) { return (randn(sizes, kFloat64) / 2).requires_grad_(); }

inline void add(SampleTable& table, std::initializer_list<const char*> names,
                const std::vector<Sample>& samples) {
  for (const char* name : names) {
    for (const Sample& sample : samples) table.add(name, sample);
  }
}

#define TENON_DECLARE_SAMPLES(family) void add_##family##_samples(SampleTable& table);
TENON_FOR_EACH_FAMILY(TENON_DECLARE_SAMPLES)

}  // namespace tenon::detail
