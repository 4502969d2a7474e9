// The convolution of volumes, a slab at a time. The stacked slices are several times as large as the input,
// so they are made in pieces that stay in the cache.

#include "ops/convolution/ops.h"
#include "ops/convolution/slabs.h"
#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {
namespace {

// Each slab prepares the filters again, which this many output pixels repay.
constexpr int64_t kSlabPixels = 16384;

// The slabs depend on the shape alone, so the order of the sums is the same at any thread count.
std::vector<Slab> slabs_of(const Tensor& output) {
  const int64_t depth = output.size(2);
  const int64_t wanted = ceil_div(kSlabPixels, output.size(3) * output.size(4));
  const int64_t samples = std::max<int64_t>(wanted / depth, 1);
  const int64_t parts = ceil_div(depth, wanted);
  std::vector<Slab> slabs;
  for (int64_t first = 0; first < output.size(0); first += samples) {
    for (int64_t part = 0; part < parts; ++part) {
      slabs.push_back({{first, std::min(first + samples, output.size(0))},
                       {depth * part / parts, depth * (part + 1) / parts}});
    }
  }
  return slabs;
}

void forward_kernel(Tensor& out, const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                    const VolumeWindow& window, int64_t groups) {
  for (const Slab& slab : slabs_of(out)) convolve_slab(out, slab, input, weight, bias, window, groups);
}

void input_grad_kernel(Tensor& out, const Tensor& grad, const Tensor& weight, IntArrayRef /*input_sizes*/,
                       const VolumeWindow& window, int64_t groups) {
  write_staged(out, MemoryFormat::Contiguous, widened(out.dtype()), [&](const Tensor& dx) {
    detail::fill_elements(dx, 0);
    for (const Slab& slab : slabs_of(grad)) add_input_grad_of_slab(dx, slab, grad, weight, window, groups);
  });
}

void weight_grad_kernel(Tensor& out, const Tensor& grad, const Tensor& input, const VolumeWindow& window,
                        int64_t groups) {
  write_staged(out, MemoryFormat::Contiguous, widened(out.dtype()), [&](const Tensor& dw) {
    detail::fill_elements(dw, 0);
    for (const Slab& slab : slabs_of(grad)) dw.add_(weight_grad_of_slab(slab, grad, input, window, groups));
  });
}

}  // namespace

void add_volume_convolution_kernels() {
  op::conv3d.add_kernel(kCPU, kFloatingDtypes, forward_kernel);
  op::conv3d_input_grad.add_kernel(kCPU, kFloatingDtypes, input_grad_kernel);
  op::conv3d_weight_grad.add_kernel(kCPU, kFloatingDtypes, weight_grad_kernel);
}

}  // namespace tenon::cpu
