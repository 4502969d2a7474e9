// Every pointwise formula, copy and fill. As on the CPU, one driver owns strides and dtypes; a kernel picks
// its formula by a switch that all threads take alike, so there are four kernels and not hundreds.

#include "device.cuh"
#include "formulas.h"
#include "launchers.h"

namespace tenon::cuda {
namespace {

template <class T, int kCount>
struct Operands {
  Items<T, kCount> inputs[3];
  T parameters[3];
};

template <class Formula, class T, int kCount, size_t... kInputs, size_t... kParameters>
__device__ void evaluate(Operands<T, kCount>& operands, std::index_sequence<kInputs...> /*inputs*/,
                         std::index_sequence<kParameters...> /*parameters*/) {
  for (int i = 0; i < kCount; ++i) {
    operands.inputs[0].at[i] =
        Formula::forward(operands.inputs[kInputs].at[i]..., operands.parameters[kParameters]...);
  }
}

// The result replaces the first input.
template <class Formula, class T, int kCount>
__device__ void evaluate(Operands<T, kCount>& operands) {
  constexpr FormulaTraits kTraits = Formula::kTraits;
  if constexpr (std::is_integral_v<T> ? kTraits.takes_integers() : kTraits.takes_reals()) {
    evaluate<Formula>(operands, std::make_index_sequence<kTraits.inputs>(),
                      std::make_index_sequence<kTraits.parameters>());
  }
}

template <class T, int kCount>
__device__ void evaluate(FormulaId id, Operands<T, kCount>& operands) {
  switch (id) {
#define TENON_CASE(name, Formula) \
  case FormulaId::Formula:        \
    return evaluate<formula::Formula>(operands);
#define TENON_BACKWARD_CASE(name, Formula) \
  case FormulaId::Formula##Backward:       \
    return evaluate<formula::BackwardOf<formula::Formula>>(operands);
    TENON_FOR_EACH_UNARY_FORMULA(TENON_CASE)
    TENON_FOR_EACH_UNARY_FORMULA(TENON_BACKWARD_CASE)
    TENON_FOR_EACH_OTHER_FORMULA(TENON_CASE)
  }
}

template <class T, int kCount>
__device__ Items<T, kCount> read(const Pointwise::Input& input, int64_t offset, int64_t step) {
  if (kCount > 1 && input.array.data && step == 1) return load_items<T, kCount>(input.array, offset);
  T value = std::is_integral_v<T> ? static_cast<T>(input.integer) : static_cast<T>(input.real);
  if (input.array.data) value = load<T>(input.array, offset);
  Items<T, kCount> repeated;
  for (T& item : repeated.at) item = value;
  return repeated;
}

// Each thread takes kCount neighbours, from element `first` of the walk to `end`.
template <class T, int kCount>
__global__ void __launch_bounds__(kBlock)
    pointwise(const __grid_constant__ Pointwise job, int64_t first, int64_t end) {
  const int64_t element = first + thread_number() * kCount;
  if (element >= end) return;
  const Offsets at = job.walk[element];
  Operands<T, kCount> operands = {};
  for (int k = 0; k < 3; ++k) {
    if (k < job.input_count)
      operands.inputs[k] = read<T, kCount>(job.inputs[k], at[k + 1], job.walk.strides[0][k + 1]);
    operands.parameters[k] = static_cast<T>(job.parameters[k]);
  }
  if (std::is_integral_v<T> && divides(job.formula) && operands.inputs[1].at[0] == 0) {
    report(job.fault, Fault::DivisionByZero);
    return store_items(job.out, at[0], operands.inputs[0]);
  }
  evaluate(job.formula, operands);
  store_items(job.out, at[0], operands.inputs[0]);
}

constexpr int kWide = 4;

// Whether every run of the walk starts aligned, and is contiguous or a repeat, in every operand.
bool runs_are_aligned(const Pointwise& job) {
  const Walk& walk = job.walk;
  if (walk.rank > 1 && walk.sizes[0] % kWide != 0) return false;
  for (int k = 0; k <= job.input_count; ++k) {
    const Array array = k == 0 ? job.out : job.inputs[k - 1].array;
    if (k > 0 && walk.strides[0][k] == 0) continue;
    if (walk.strides[0][k] != 1 ||
        reinterpret_cast<uintptr_t>(array.data) % (kWide * element_size(array.dtype)) != 0)
      return false;
    for (int d = 1; d < walk.rank; ++d) {
      if (walk.strides[d][k] % kWide != 0) return false;
    }
  }
  return true;
}

}  // namespace

void launch_pointwise(const Pointwise& job, Dtype computed_in) {
  const int64_t count = job.walk.count;
  // A short tensor is not worth a second launch for its ragged end.
  const bool wide = computed_in == kFloat32 && (count % kWide == 0 || count > 4096) && runs_are_aligned(job);
  const int64_t done = wide ? count / kWide * kWide : 0;
  if (wide) launch(pointwise<float, kWide>, grid_for(done / kWide), job, 0, done);
  if (done == count) return;
  in_widened(computed_in,
             [&]<class T>() { launch(pointwise<T, 1>, grid_for(count - done), job, done, count); });
}

}  // namespace tenon::cuda
