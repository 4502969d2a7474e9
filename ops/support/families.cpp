#include "families.h"

#include "autograd/src/graph/graph_ops.h"
#include "core/src/dispatch/dispatch.h"

namespace tenon {

void detail::declare_builtins() {
#define TENON_REGISTER(family) register_##family();
  TENON_FOR_EACH_FAMILY(TENON_REGISTER)
  add_accelerators();
}

constinit const detail::GraphOps detail::graph_ops = {
    .add = [](const Tensor& a, const Tensor& b) { return a.add(b); },
    .add_in_place = [](const Tensor& target, const Tensor& addend) { target.add_(addend); },
    .copy = [](const Tensor& target, const Tensor& source) { target.copy_(source); },
    .clone = [](const Tensor& tensor) { return tensor.clone(); },
    .sum_to = [](const Tensor& tensor, IntArrayRef sizes) { return tensor.sum_to_size(sizes); },
    .convert = [](const Tensor& tensor, Device device, Dtype dtype) { return tensor.to(device, dtype); },
    .as_strided =
        [](const Tensor& tensor, const Layout& layout) {
          return tensor.as_strided(layout.sizes, layout.strides, layout.offset);
        },
    .give_view_gradient = give_view_gradient,
};

}  // namespace tenon
