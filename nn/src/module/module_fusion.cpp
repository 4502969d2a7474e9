// Anything unusual runs module by module, so that its result and its errors are the modules' own.

#include "module_fusion.h"

#include <atomic>
#include <typeinfo>

#include "forward_hooks.h"
#include "module_tree.h"
#include "tenon/autocast.h"
#include "tenon/nn/activations.h"
#include "tenon/nn/convolution.h"
#include "tenon/nn/linear.h"
#include "tenon/nn/pooling.h"
#include "tenon/nn/sequential.h"

namespace tenon::nn {
namespace {

std::atomic<bool> fuses = true;

// Not a class derived from T, which may compute something else, and not a module whose output a hook
// must see.
template <class T>
const T* fusable(const Module* module) {
  const bool matches = module != nullptr && typeid(*module) == typeid(T) && !has_forward_hooks(*module);
  return matches ? static_cast<const T*>(module) : nullptr;
}

std::optional<Activation> activation_of(const Module* module) {
  if (fusable<ReLU>(module)) return Activation::ReLU;
  if (const auto* gelu = fusable<GELU>(module)) {
    if (gelu->approximate == "none") return Activation::GELU;
    if (gelu->approximate == "tanh") return Activation::GELUTanh;
  }
  if (fusable<SiLU>(module)) return Activation::SiLU;
  if (fusable<Sigmoid>(module)) return Activation::Sigmoid;
  if (fusable<Tanh>(module)) return Activation::Tanh;
  return std::nullopt;
}

// Autocast may reconcile other dtypes.
bool suits(const Tensor& x, const Tensor& weight) {
  return x.device() == weight.device() && (x.dtype() == weight.dtype() || autocast_dtype() != kFloat32);
}

size_t fuse_linear(const Linear& linear, const Module* next, Tensor& x) {
  const std::optional<Activation> activation = activation_of(next);
  if (linear.quantized || linear.adapter) return 0;
  if (!activation || linear.weight.dim() != 2 || x.dim() == 0 || x.size(-1) != linear.weight.size(1))
    return 0;
  if (!suits(x, linear.weight)) return 0;
  if (linear.bias.defined() && linear.bias.sizes() != IntArrayRef(linear.weight.size(0))) return 0;
  x = linear_activation(x, linear.weight, linear.bias, *activation);
  return 2;
}

// The side of a pooling whose square windows do not overlap, or else 0.
int64_t plain_pool_size(const MaxPool2d* pool) {
  if (pool == nullptr || pool->ceil_mode) return 0;
  const int64_t size = pool->kernel_size[0];
  for (size_t axis = 0; axis < 2; ++axis) {
    if (pool->kernel_size[axis] != size || pool->stride[axis] != size || pool->padding[axis] != 0 ||
        pool->dilation[axis] != 1)
      return 0;
  }
  return size;
}

size_t fuse_convolution(const Conv2d& conv, const ModuleRun& run, Tensor& x) {
  if (x.dim() != 4 || x.size(1) != conv.in_channels || conv.padding_mode != "zeros" || !suits(x, conv.weight))
    return 0;
  std::array<int64_t, 2> padding = {conv.padding[0], conv.padding[1]};
  for (size_t axis = 0; conv.padding.same && axis < 2; ++axis) {
    const int64_t total = conv.dilation[axis] * (conv.kernel_size[axis] - 1);
    if (total % 2 != 0 || conv.stride[axis] != 1) return 0;
    padding[axis] = total / 2;
  }
  if (fusable<ReLU>(run[1])) {
    x = conv2d_relu(x, conv.weight, conv.bias, conv.stride, padding, conv.dilation, conv.groups);
    return 2;
  }
  const auto* norm = fusable<BatchNorm2d>(run[1]);
  if (norm == nullptr || norm->num_features != conv.out_channels) return 0;
  const bool relu = fusable<ReLU>(run[2]) != nullptr;
  const int64_t pool = relu ? plain_pool_size(fusable<MaxPool2d>(run[3])) : 0;
  x = with_batch_norm_of(*norm, [&](const auto&... arguments) {
    const auto call = [&](auto function, auto... last) {
      return function(x, conv.weight, conv.bias, arguments..., conv.stride, padding, conv.dilation,
                      conv.groups, last...);
    };
    return pool > 1 ? call(conv2d_batch_norm_relu_pool, pool)
                    : call(relu ? conv2d_batch_norm_relu : conv2d_batch_norm);
  });
  if (pool > 1) return 4;
  return relu ? 3 : 2;
}

}  // namespace

void set_fusion_enabled(bool enabled) { fuses = enabled; }
bool fusion_enabled() { return fuses; }

size_t apply_fused(const ModuleRun& run, Tensor& x) {
  if (run[1] == nullptr || !fuses || is_summarising() || !x.defined() || !x.is_floating_point()) return 0;
  if (const auto* linear = fusable<Linear>(run[0])) return fuse_linear(*linear, run[1], x);
  if (const auto* conv = fusable<Conv2d>(run[0])) return fuse_convolution(*conv, run, x);
  return 0;
}

}  // namespace tenon::nn
