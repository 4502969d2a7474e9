// A routing map is a list of E choices for each token, so both forms take one path: a stable sort by expert.

#include <numeric>

#include "autograd/src/replay/call_graph.h"
#include "core/src/tensor/raw_tensor.h"
#include "ops.h"
#include "ops/support/rules.h"
#include "ops/transforms/batching.h"
#include "tenon/grad_mode.h"

namespace tenon {
namespace {

op::TensorTriple sort_reference(const Tensor& ids, int64_t num_experts) {
  const Tensor listed = ids.reshape({-1});
  const Tensor all = detail::all_examples(listed);
  const Tensor wrong = (all < -1) | (all >= num_experts);
  TENON_CHECK(detail::is_traced(wrong) || !wrong.any().item<bool>(),
              "expert id {} is out of range for {} experts; only -1 marks a dropped choice",
              all.masked_select(wrong)[0].item<int64_t>(), num_experts);
  const Tensor keys = listed.masked_fill(listed < 0, num_experts);
  const Tensor order = keys.argsort();
  const Tensor rows = keys.scatter(0, order, arange(keys.numel(), keys.options()));
  const Tensor counts = keys.new_zeros({num_experts + 1}).scatter_add(0, keys, ones_like(keys));
  return {order, rows.masked_fill(listed < 0, -1).view(ids.sizes()), counts.narrow(0, 0, num_experts)};
}

// Each slot's place in its expert's queue, from the results of moe_sort. A dropped slot's is below 0.
Tensor places_in_queue(const Tensor& ids, const Tensor& slot_rows, const Tensor& counts) {
  const Tensor starts = counts.cumsum(0) - counts;
  return slot_rows - starts.index_select(0, ids.clamp_min(0).flatten()).view(ids.sizes());
}

// For each of `size` values, its position in `indices` or -1. It adds, which a GPU does without sorting.
Tensor inverse_of(const Tensor& indices, int64_t size) {
  return indices.new_full({size}, -1)
      .scatter_add(0, indices, arange(1, indices.numel() + 1, indices.options()));
}

Tensor within_capacity(const Tensor& ids, int64_t num_experts, int64_t capacity, const Tensor& priorities) {
  if (priorities.defined()) {
    const Tensor queue = priorities.flatten().argsort(0, true);
    const Tensor kept =
        within_capacity(ids.flatten().index_select(0, queue).unsqueeze(1), num_experts, capacity, {});
    return kept.index_select(0, inverse_of(queue, ids.numel())).view(ids.sizes());
  }
  const auto [order, slot_rows, counts] = op::moe_sort(ids, num_experts);
  return ids.masked_fill(places_in_queue(ids, slot_rows, counts) >= capacity, -1);
}

void check_options(const moe::RoutingOptions& options, const Tensor& choices) {
  TENON_CHECK(options.capacity.value_or(0) >= 0, "the capacity must not be negative, got {}",
              *options.capacity);
  TENON_CHECK(options.capacity || !options.pad,
              "options.pad needs a capacity to pad to; set options.capacity");
  TENON_CHECK(
      options.capacity || !options.priorities.defined(),
      "priorities have no effect without a capacity; set options.capacity or leave the priorities undefined");
  check_sizes("priorities", options.priorities, choices.sizes());
}

}  // namespace

void declare_routing() {
  op::moe_sort.declare({
      .name = "tenon::moe_sort",
      .arguments = {"ids", "num_experts"},
      .shape =
          [](const Tensor& ids, int64_t num_experts) {
            TENON_CHECK(ids.dim() == 2 && ids.dtype() == kInt64,
                        "the ids must be int64 [T,k], got {} of shape {}", ids.dtype(), ids.sizes());
            TENON_CHECK(num_experts >= 1, "needs at least one expert, got {}", num_experts);
            return std::array{TensorSpec{.sizes = {ids.numel()}, .dtype = kInt64},
                              TensorSpec{.sizes = ids.sizes(), .dtype = kInt64},
                              TensorSpec{.sizes = {num_experts}, .dtype = kInt64}};
          },
      .reference = sort_reference,
      .gradient = kNotDifferentiable,
  });
}

namespace moe {

Routing::Routing(Tensor ids, int64_t num_experts, const RoutingOptions& options, bool is_map)
    : is_map_(is_map), padded_(options.pad) {
  const NoGradGuard no_grad;
  TENON_CHECK(!ids.is_meta() || padded_ || !(is_map || options.capacity),
              "the number of rows depends on the values, and tensors on the meta device have no values; set "
              "options.capacity and options.pad to fix the number of rows");
  if (options.capacity) ids = within_capacity(ids, num_experts, *options.capacity, options.priorities);
  std::tie(row_slots_, slot_rows_, counts_) = op::moe_sort(ids, num_experts);
  offsets_.resize(num_experts + 1);
  const detail::TracedRouting traced = detail::traced_routing(ids);
  padded_ = padded_ || traced == detail::TracedRouting::Padded;
  if (padded_) {
    const int64_t most = options.capacity.value_or(is_map ? ids.size(0) : ids.numel());
    const int64_t capacity = options.pad ? most : most + 1;
    const int64_t rows = detail::checked_numel({num_experts, capacity});
    for (int64_t e = 0; e <= num_experts; ++e) offsets_[e] = e * capacity;
    const Tensor dropped = slot_rows_ < 0;
    slot_rows_ = (ids * capacity + places_in_queue(ids, slot_rows_, counts_)).masked_fill(dropped, -1);
    // The dropped slots all land in one spare row.
    row_slots_ = inverse_of(slot_rows_.masked_fill(dropped, rows).flatten(), rows + 1).narrow(0, 0, rows);
  } else if (ids.is_meta()) {
    offsets_.back() = ids.numel();
  } else if (traced != detail::TracedRouting::None) {
    for (int64_t e = 1; e < num_experts && traced == detail::TracedRouting::Evenly; ++e)
      offsets_[e] = detail::ceil_div(e * ids.numel(), num_experts);
    offsets_.back() = ids.numel();
    row_slots_ = row_slots_.masked_fill(arange(ids.numel(), ids.options()) >= counts_.sum(), -1);
  } else {
    const Tensor on_host = counts_.cpu();
    const int64_t* counts = on_host.data_ptr<int64_t>();
    std::inclusive_scan(counts, counts + num_experts, offsets_.begin() + 1);
    row_slots_ = row_slots_.narrow(0, 0, num_rows());
  }
}

Routing Routing::from_indices(const Tensor& expert_ids, int64_t num_experts, const RoutingOptions& options) {
  return named("Routing::from_indices", [&] {
    TENON_CHECK(!expert_ids.is_floating_point() && expert_ids.dtype() != kBool,
                "the expert ids must be integers, got {}; for a bool mask, use Routing::from_map",
                expert_ids.dtype());
    TENON_CHECK(expert_ids.dim() == 1 || expert_ids.dim() == 2,
                "the expert ids must be [T,k] or [T], got shape {}", expert_ids.sizes());
    TENON_CHECK(options.dropped_id < 0 || options.dropped_id >= num_experts,
                "dropped_id {} is the id of one of the {} experts; use a negative id, or one that is at "
                "least the number of experts",
                options.dropped_id, num_experts);
    check_options(options, expert_ids);
    Tensor ids = expert_ids.to(kInt64);
    if (options.dropped_id != -1) ids = ids.masked_fill(ids == options.dropped_id, -1);
    return Routing(ids.dim() == 1 ? ids.unsqueeze(1) : ids, num_experts, options, false);
  });
}

Routing Routing::from_map(const Tensor& mask, const RoutingOptions& options) {
  return named("Routing::from_map", [&] {
    TENON_CHECK(mask.dim() == 2 && mask.dtype() == kBool, "the map must be bool [T,E], got {} of shape {}",
                mask.dtype(), mask.sizes());
    check_options(options, mask);
    return Routing(where(mask, arange(mask.size(1), mask.device()), -1), mask.size(1), options, true);
  });
}

Tensor Routing::offsets() const {
  if (!padded_ && detail::is_traced(counts_)) return constant_pad_nd(counts_.cumsum(0), {1, 0});
  return tensor(offsets_, TensorOptions(kInt64).device(device()));
}

Tensor Routing::row_experts() const {
  return searchsorted(offsets(), arange(num_rows(), device()), false, /*right*/ true) - 1;
}

Tensor Routing::row_tokens() const { return row_slots_.floor_divide(std::max<int64_t>(num_choices(), 1)); }

Tensor Routing::slot_experts() const {
  return searchsorted(offsets(), slot_rows_, false, /*right*/ true) - 1;
}

}  // namespace moe
}  // namespace tenon
