// Every pointwise formula, copy and fill, for any dtypes and strides. A kernel picks its formula by a switch
// that all threads take alike, so there are three kernels and not hundreds. Aligned floats have faster ones,
// in pointwise_fours.cu.

#include "pointwise.cuh"

#include "ops/toolkit/cuda/fours.cuh"

namespace tenon::cuda {
namespace {

template <class T>
__device__ T evaluate_by_id(FormulaId id, const T (&inputs)[3], const T (&parameters)[3]) {
  switch (id) {
#define TENON_CASE(name, Formula) \
  case FormulaId::Formula:        \
    return evaluate<formula::Formula>(inputs, parameters);
#define TENON_BACKWARD_CASE(name, Formula) \
  case FormulaId::Formula##Backward:       \
    return evaluate<formula::BackwardOf<formula::Formula>>(inputs, parameters);
    TENON_FOR_EACH_UNARY_FORMULA(TENON_CASE)
    TENON_FOR_EACH_UNARY_FORMULA(TENON_BACKWARD_CASE)
    TENON_FOR_EACH_OTHER_FORMULA(TENON_CASE)
  }
  return 0;
}

template <class T>
__device__ T read(const Pointwise::Input& input, int64_t offset) {
  if (input.array.data) return load<T>(input.array, offset);
  return std::is_integral_v<T> ? static_cast<T>(input.integer) : static_cast<T>(input.real);
}

// A thread for each element of the walk from `first` on.
template <class T>
__global__ void __launch_bounds__(kBlock) pointwise(const __grid_constant__ Pointwise job, int64_t first) {
  const int64_t element = first + thread_number();
  if (element >= job.walk.count) return;
  const Offsets at = job.walk[element];
  T inputs[3] = {};
  T parameters[3];
  for (int k = 0; k < 3; ++k) {
    if (k < job.input_count) inputs[k] = read<T>(job.inputs[k], at[k + 1]);
    parameters[k] = static_cast<T>(job.parameters[k]);
  }
  if (std::is_integral_v<T> && divides(job.formula) && inputs[1] == 0) {
    report(job.fault, Fault::DivisionByZero);
    return store(job.out, at[0], inputs[0]);
  }
  store(job.out, at[0], evaluate_by_id(job.formula, inputs, parameters));
}

}  // namespace

void launch_pointwise(const Pointwise& job, Dtype computed_in) {
  if (launch_transposition(job)) return;
  // A float holds any byte, so copies from bytes can go through floats too.
  const bool in_floats =
      computed_in == kFloat32 || (job.formula == FormulaId::Copy && is_byte(job.inputs[0].array.dtype));
  const int64_t done = in_floats ? launch_pointwise_in_fours(job) : 0;
  if (done == job.walk.count) return;
  in_widened(computed_in,
             [&]<class T>() { launch(pointwise<T>, grid_for(job.walk.count - done), job, done); });
}

}  // namespace tenon::cuda
