#include "launchers.h"
#include "ops/creation/ops.h"
#include "ops/toolkit/cuda/operands.h"

namespace tenon::cuda {
namespace {

// Elements count in row-major order, whatever the strides.
void generate(const Tensor& out, Generation job) {
  write_staged(out, MemoryFormat::Contiguous, out.dtype(), [&](const Tensor& result) {
    job.out = array_of(result);
    job.count = result.numel();
    launch_generation(job);
  });
}

template <Generation::Kind kKind>
void reals_kernel(Tensor& out, const Tensor& /*self*/, double a, double b, RandomStream stream) {
  generate(out, {.kind = kKind, .stream = stream, .reals = {a, b}});
}

void integers_kernel(Tensor& out, const Tensor& /*self*/, int64_t low, int64_t high, RandomStream stream) {
  generate(out, {.kind = Generation::Integers, .stream = stream, .integers = {low, high}});
}

void dropout_kernel(Tensor& out, const Tensor& input, double p, RandomStream stream) {
  const Tensor x = input.contiguous();
  generate(out, {.kind = Generation::Dropout,
                 .stream = stream,
                 .reals = {p, op::dropout_scale(p)},
                 .input = array_of(x)});
}

void arange_kernel(Tensor& out, const Scalar& start, const Scalar& /*end*/, const Scalar& step,
                   Device /*device*/, Dtype dtype) {
  if (is_floating_point(dtype))
    return generate(out, {.kind = Generation::Range, .reals = {start.toDouble(), step.toDouble()}});
  generate(out, {.kind = Generation::Range, .integers = {start.toLong(), step.toLong()}});
}

}  // namespace

void add_creation_kernels() {
  add_kernel<arange_kernel>(op::arange);
  add_kernel<reals_kernel<Generation::Uniform>>(op::uniform, kFloatingDtypes);
  add_kernel<reals_kernel<Generation::Normal>>(op::normal, kFloatingDtypes);
  add_kernel<integers_kernel>(op::random_integers);
  // The mask of float64 comes from float32's bits, which its reference sees to.
  add_kernel<dropout_kernel>(op::dropout, {kFloat16, kBFloat16, kFloat32});
}

}  // namespace tenon::cuda
