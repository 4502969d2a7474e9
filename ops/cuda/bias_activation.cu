#include "bias_activation.h"
#include "formulas.h"
#include "packs.cuh"

namespace tenon::cuda {
namespace {

template <class T>
__device__ T activated(FormulaId id, T x) {
  if (id == FormulaId::Relu) return formula::Relu::forward(x);
  if (id == FormulaId::Gelu) return formula::Gelu::forward(x);
  if (id == FormulaId::GeluTanh) return formula::GeluTanh::forward(x);
  if (id == FormulaId::Silu) return formula::Silu::forward(x);
  if (id == FormulaId::Sigmoid) return formula::Sigmoid::forward(x);
  return id == FormulaId::Tanh ? formula::Tanh::forward(x) : x;
}

template <class Stored, int kCount>
__global__ void __launch_bounds__(kBlock) bias_activation(const __grid_constant__ BiasActivation job) {
  const int64_t first = thread_number() * kCount;
  if (first >= job.count) return;
  auto values = read_pack<Stored, kCount>(job.input, first);
  if (job.bias.data) {
    const auto bias = read_pack<Stored, kCount>(job.bias, first % job.columns);
    for (int c = 0; c < kCount; ++c) values.at[c] += bias.at[c];
  }
  if (job.biased.data) write_pack<Stored>(job.biased, first, values);
  for (auto& value : values.at) value = activated(job.formula, value);
  write_pack<Stored>(job.out, first, values);
}

}  // namespace

void launch_bias_activation(const BiasActivation& job) {
  in_packs(job.out.dtype, job.columns, {job.out, job.input, job.bias, job.biased},
           [&]<class Stored, int kCount>() {
             launch(bias_activation<Stored, kCount>, grid_for(job.count / kCount), job);
           });
}

}  // namespace tenon::cuda
