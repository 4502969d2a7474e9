// Samples for the fused layers.

#include "ops/support/window.h"
#include "samples.h"

namespace tenon::detail {

void add_fused_samples(SampleTable& table) {
  for (const Activation activation : {Activation::GELU, Activation::GELUTanh, Activation::SiLU}) {
    table.add("linear_activation", {variable({2, 3}), variable({2, 3}), variable({2}), activation, true});
  }
  for (const Activation activation : {Activation::ReLU, Activation::Sigmoid, Activation::Tanh}) {
    table.add("linear_activation", {variable({2, 1, 3}), variable({4, 3}), {}, activation, false});
  }
  table.add("linear_activation", {variable({2, 0}), variable({3, 0}), variable({3}), Activation::Tanh, true});
  table.add("linear_activation", {variable({0, 2}), variable({3, 2}), {}, Activation::ReLU, false});

  table.add("add_relu", {variable({3, 7}), variable({3, 7})});
  table.add("add_relu", {variable({0}), variable({0})});

  const Window window = Window::from({2, 3}, 1, {0, 1}, 1);
  for (const int64_t batch : {2, 0}) {
    const auto images = [&] { return variable({batch, 2, 3, 2}); };
    table.add("conv2d_relu", {images(), variable({3, 2, 2, 3}), variable({3}), window, 1});
    table.add("conv2d_batch_norm",
              {images(), variable({2, 2, 2, 3}), {}, variable({2}), variable({2}), window, 1, 1e-3, true, 1});
    table.add("conv2d_batch_norm",
              {images(), variable({2, 1, 2, 3}), variable({2}), {}, {}, window, 2, 1e-3, false, 1});
    const Tensor x = images();
    const Tensor taller = variable({batch, 1, 4, 3});
    table.add("conv2d_batch_norm",
              {taller, variable({2, 1, 2, 3}), {}, variable({2}), {}, window, 1, 1e-3, true, 2});
    table.add("batch_norm_relu_pool",
              {x, variable({2}), tensor({0.5, 2.0}, kFloat64), variable({2}), variable({2}), 1e-3, 2});
    for (const int64_t pool : {1, 2}) {
      table.add("batch_norm_relu_backward",
                {variable({batch, 2, 3 / pool, 2 / pool}), x, x.detach().mean({0, 2, 3}),
                 x.detach().var({0, 2, 3}, false), variable({2}), randn({2}, kFloat64), 1e-3, pool});
    }
  }
}

}  // namespace tenon::detail
