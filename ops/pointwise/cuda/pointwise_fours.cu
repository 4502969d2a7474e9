// The pointwise formulas on aligned floats. Each has a kernel of its own, since one kernel for all would need
// the registers of the greediest, and too few threads would then fit on the GPU to keep its memory busy.

#include "ops/toolkit/cuda/fours.cuh"
#include "pointwise.cuh"

namespace tenon::cuda {
namespace {

constexpr int kFoursPerThread = 2;

// The numbers of a job as floats, which spares each thread the conversions from float64.
struct Numbers {
  float constants[3];
  float parameters[3];
};

// kPlainBFloat16 promises that every operand is contiguous bfloat16. With so few bytes to move, a GPU would
// otherwise spend longer on the choices of dtype and stride than on its memory.
template <class Formula, bool kPlainBFloat16>
__global__ void __launch_bounds__(kBlock)
    pointwise_fours(const __grid_constant__ Pointwise job, const __grid_constant__ Numbers numbers) {
  constexpr int kInputs = Formula::kTraits.inputs;
  const auto exists = [&](int64_t element) { return element + 4 <= job.walk.count; };
  const auto repeats = [&](int k) { return !kPlainBFloat16 && job.walk.strides[0][k + 1] == 0; };
  const auto is_constant = [&](int k) { return !kPlainBFloat16 && !job.inputs[k].array.data; };
  const auto as_known = [](Array array) { return kPlainBFloat16 ? Array{array.data, kBFloat16} : array; };
  const auto element_of = [&](int turn) {
    return 4 * ((int64_t{blockIdx.x} * kFoursPerThread + turn) * blockDim.x + threadIdx.x);
  };
  int64_t destinations[kFoursPerThread] = {};
  FourBits loaded[kFoursPerThread][kInputs];
  TENON_UNROLLED
  for (int turn = 0; turn < kFoursPerThread; ++turn) {
    const int64_t element = element_of(turn);
    if (!exists(element)) continue;
    Offsets at = {element, element, element, element};
    if (!kPlainBFloat16 && job.walk.rank > 1) at = job.walk[element];
    destinations[turn] = at[0];
    TENON_UNROLLED
    for (int k = 0; k < kInputs; ++k) {
      const Array input = as_known(job.inputs[k].array);
      if (is_constant(k)) continue;
      loaded[turn][k] = repeats(k) ? FourBits::one_at(input, job.walk.rank > 1 ? at[k + 1] : 0)
                                   : FourBits::at(input, at[k + 1]);
    }
  }
  TENON_UNROLLED
  for (int turn = 0; turn < kFoursPerThread; ++turn) {
    if (!exists(element_of(turn))) return;
    float inputs[4][3] = {};
    TENON_UNROLLED
    for (int k = 0; k < kInputs; ++k) {
      Four values = loaded[turn][k].values(as_known(job.inputs[k].array).dtype);
      if (is_constant(k)) values.at[0] = numbers.constants[k];
      for (int i = 0; i < 4; ++i) inputs[i][k] = repeats(k) ? values.at[0] : values.at[i];
    }
    Four results;
    TENON_UNROLLED
    for (int i = 0; i < 4; ++i) results.at[i] = evaluate<Formula>(inputs[i], numbers.parameters);
    store_four(as_known(job.out), destinations[turn], results);
  }
}

using Kernel = void (*)(Pointwise, Numbers);

template <class Formula>
constexpr std::array<Kernel, 2> make() {
  if constexpr (Formula::kTraits.takes_reals()) {
    return {pointwise_fours<Formula, false>, pointwise_fours<Formula, true>};
  } else {
    return {};
  }
}

Kernel kernel_for(const Pointwise& job) {
  using namespace formula;
  static const std::array<Kernel, 2> kKernels[] = {TENON_MAKE_EACH_FORMULA};
  bool plain = job.walk.rank == 1 && job.out.dtype == kBFloat16;
  for (int k = 0; k < job.input_count; ++k)
    plain &= job.inputs[k].array.dtype == kBFloat16 && job.walk.strides[0][k + 1] == 1;
  return kKernels[static_cast<size_t>(job.formula)][plain];
}

// Every operand is contiguous in aligned runs, or else an input that repeats one element along each run.
bool comes_in_fours(const Pointwise& job) {
  for (int k = 0; k < job.input_count; ++k) {
    const Array input = job.inputs[k].array;
    const bool fits = job.walk.strides[0][k + 1] == 0 ? !input.data || holds_fours({nullptr, input.dtype})
                                                      : holds_fours(input) && walks_in_fours(job.walk, k + 1);
    if (!fits) return false;
  }
  return holds_fours(job.out) && walks_in_fours(job.walk, 0);
}

}  // namespace

int64_t launch_pointwise_in_fours(const Pointwise& job) {
  const int64_t count = job.walk.count;
  // A short tensor is not worth a second launch for its ragged end.
  if ((count % 4 != 0 && count <= 4096) || !comes_in_fours(job)) return 0;
  Numbers numbers = {};
  for (int k = 0; k < 3; ++k) {
    numbers.constants[k] = static_cast<float>(job.inputs[k].real);
    numbers.parameters[k] = static_cast<float>(job.parameters[k]);
  }
  launch(kernel_for(job), grid_for(blocks_for(count / 4, kFoursPerThread)), job, numbers);
  return count / 4 * 4;
}

}  // namespace tenon::cuda
