#include "sample_makers.h"

namespace tenon::detail {

void add_optimizer_samples(SampleTable& table) {
  const auto list = [] { return Tensors{constant({3, 7}), constant({0}), constant({})}; };
  const auto squares = [] {
    return Tensors{positive({3, 7}).detach(), constant({0}), positive({}).detach()};
  };
  add(table, {"sgd_step"},
      {{list(), list(), Tensors{}, SgdStep{.lr = 0.1}},
       {list(), list(), list(), SgdStep{.lr = 0.1, .momentum = 0.9, .dampening = 0.2, .weight_decay = 0.1}},
       {list(), list(), list(),
        SgdStep{.lr = 0.1, .momentum = 0.9, .nesterov = true, .maximize = true, .first = true}}});
  add(table, {"adam_step"},
      {{list(), list(), list(), squares(), Tensors{}, AdamStep{0.1, 0.9, 0.99, 1e-3, 0.1, false, false, 3}},
       {list(), list(), list(), squares(), Tensors{},
        AdamStep{0.1, 0.9, 0.99, 1e-3, 0, false, false, 2, 0.7, 0.2}},
       {list(), list(), list(), squares(), Tensors{},
        AdamStep{0.1, 0.9, 0.99, 1e-3, 0, false, false, 2, 1, 0, false}},
       {list(), list(), list(), squares(), squares(), AdamStep{0.1, 0.8, 0.9, 1e-8, 0.2, true, true, 1}}});
  // A centred variance stays positive while the means are small beside the squares.
  const Tensors means = {constant({3, 7}) * 0.1, constant({0}), constant({}) * 0.1};
  add(table, {"rmsprop_step"},
      {{list(), list(), squares(), Tensors{}, Tensors{}, RmspropStep{.lr = 0.1, .alpha = 0.9, .eps = 1e-3}},
       {list(), list(), squares(), list(), means, RmspropStep{0.1, 0.8, 1e-8, 0.2, 0.7, true}}});
  add(table, {"adagrad_step"},
      {{list(), list(), squares(), AdagradStep{.lr = 0.1, .eps = 1e-2}},
       {list(), list(), squares(), AdagradStep{0.1, 0, 0.2, true}}});
  add(table, {"adadelta_step"},
      {{list(), list(), squares(), squares(), AdadeltaStep{.lr = 1, .rho = 0.9, .eps = 1e-2}},
       {list(), list(), squares(), squares(), AdadeltaStep{0.5, 0.7, 1e-6, 0.2, true}}});
  add(table, {"follow_parameter"}, {{constant({3, 7}), constant({3, 7})}, {constant({0}), constant({0})}});
  add(table, {"average_step"}, {{list(), list(), 0.1}});
}

}  // namespace tenon::detail
