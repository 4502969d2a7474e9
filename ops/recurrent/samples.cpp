#include "ops.h"
#include "sample_makers.h"

namespace tenon::detail {

void add_recurrent_samples(SampleTable& table) {
  struct Sizes {
    int64_t gates, steps, batch, hidden, state;
    bool has_bias, reverse;
  };
  for (const Sizes& s : {Sizes{4, 3, 2, 2, 2, false, false}, Sizes{3, 2, 1, 3, 3, true, true},
                         Sizes{4, 1, 2, 3, 2, true, false}, Sizes{3, 2, 0, 2, 2, false, false}}) {
    const Tensor projected = modest({s.steps, s.batch, s.gates * s.hidden});
    const Tensor h = modest({s.batch, s.state});
    const Tensor c = s.gates == 4 ? modest({s.batch, s.hidden}) : Tensor();
    const Tensor weight = modest({s.gates * s.hidden, s.state});
    const Tensor bias = s.has_bias ? modest({s.gates * s.hidden}) : Tensor();
    table.add("recurrent_steps", {projected, h, c, weight, bias, s.reverse, true});
    const auto [outputs, last_c, kept] = op::recurrent_steps(projected, h, c, weight, bias, s.reverse, true);
    table.add("recurrent_steps_backward", {x(outputs.sizes()), c.defined() ? x(c.sizes()) : c, projected, h,
                                           c, weight, bias, outputs.detach(), kept, s.reverse});
  }
}

}  // namespace tenon::detail
