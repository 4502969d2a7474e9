#include "sample_makers.h"

namespace tenon::detail {

void add_moe_samples(SampleTable& table) {
  const Tensor ids = tensor({{2, 0}, {-1, -1}, {0, 0}, {2, -1}});
  const Tensor none = zeros({0, 2}, kInt64);
  for (const Tensor& choices : {ids, none}) table.add("moe_sort", {choices, 4});

  const std::pair<moe::Routing, int64_t> routings[] = {
      {moe::Routing::from_indices(ids, 4), 19},
      {moe::Routing::from_indices(ids, 3, {.capacity = 2, .pad = true}), 3},
      {moe::Routing::from_indices(ids, 3), 0},
      {moe::Routing::from_indices(full({2, 1}, -1), 2), 2},
      {moe::Routing::from_indices(none, 2), 3}};
  for (const auto& [routing, width] : routings) {
    const Tensor slots = routing.row_slots();
    const Tensor rows = routing.slot_rows();
    const DimVector tokens = {routing.num_tokens(), width};
    const DimVector copies = {routing.num_rows(), width};
    table.add("moe_permute", {variable(tokens), slots, rows});
    table.add("moe_unpermute", {variable(copies), slots, rows, {}});
    table.add("moe_unpermute", {variable(copies), slots, rows, variable(rows.sizes())});
    table.add("moe_unpermute_backward",
              {variable(tokens), variable(copies), slots, rows, variable(rows.sizes())});
  }

  for (const DimVector& sizes : {DimVector{2, 11}, DimVector{3}, DimVector{0, 2}, DimVector{2, 0}}) {
    DimVector both = sizes;
    both.back() *= 2;
    table.add("swiglu", {variable(both), {}});
    table.add("swiglu", {variable(sizes), variable(sizes)});
    table.add("swiglu_backward", {variable(sizes), variable(both), {}});
    table.add("swiglu_backward", {variable(sizes), variable(sizes), variable(sizes)});
  }
}

}  // namespace tenon::detail
