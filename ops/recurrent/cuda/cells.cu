// The gates of one step, with a thread for each element of the state, by the rules that the CPU runs.

#include "launchers.h"
#include "ops/recurrent/cell_rows.h"
#include "ops/toolkit/cuda/device.cuh"

namespace tenon::cuda {
namespace {

using std::exp, std::fma, std::tanh;

#include "ops/recurrent/cell_rules.inc"

template <class Sum>
struct Element {
  int64_t sequence;
  int64_t index;

  __device__ explicit Element(int64_t size)
      : sequence(thread_number() / size), index(thread_number() % size) {}

  template <class T>
  __device__ T* row_of(const Matrix& matrix) const {
    return static_cast<T*>(matrix.array.data) + sequence * matrix.step;
  }
  template <class T>
  __device__ Sum load(const T* row) const {
    return converted<Sum>(row[index]);
  }
  template <class T>
  __device__ void store(T* row, Sum value) const {
    row[index] = converted<T>(value);
  }
};

template <class Stored>
__global__ void __launch_bounds__(kBlock, 1) step_forward(const __grid_constant__ CellStep job) {
  using Sum = Widened<Stored>;
  const Element<Sum> at(job.h.width);
  if (at.sequence >= job.h.rows) return;
  const CellRows<Stored, Sum, Stored> rows{at.template row_of<Sum>(job.h),
                                           at.template row_of<Sum>(job.kept),
                                           at.template row_of<Stored>(job.of_state),
                                           at.template row_of<Stored>(job.given),
                                           at.template row_of<Sum>(job.before),
                                           job.h.width,
                                           job.is_lstm};
  advance_cell<Sum>(at, rows);
  if (job.narrow_h.array.data) at.store(at.template row_of<Stored>(job.narrow_h), at.load(rows.h));
}

template <class Stored>
__global__ void __launch_bounds__(kBlock, 1) step_backward(const __grid_constant__ CellGradientStep job) {
  using Sum = Widened<Stored>;
  const Element<Sum> at(job.grad.width);
  if (at.sequence >= job.grad.rows) return;
  differentiate_cell<Sum>(at,
                          CellGradientRows<Stored, Sum, Stored>{
                              at.template row_of<Stored>(job.d_given), at.template row_of<Stored>(job.d_own),
                              at.template row_of<Sum>(job.d_before), at.template row_of<Sum>(job.grad),
                              at.template row_of<Stored>(job.carried), at.template row_of<Sum>(job.kept),
                              at.template row_of<Sum>(job.before), job.grad.width, job.is_lstm});
}

}  // namespace

void launch_cell_step(const CellStep& job) {
  in_stored(job.given.array.dtype,
            [&]<class Stored>() { launch(step_forward<Stored>, grid_for(job.h.rows * job.h.width), job); });
}

void launch_cell_gradient_step(const CellGradientStep& job) {
  in_stored(job.d_given.array.dtype, [&]<class Stored>() {
    launch(step_backward<Stored>, grid_for(job.grad.rows * job.grad.width), job);
  });
}

}  // namespace tenon::cuda
