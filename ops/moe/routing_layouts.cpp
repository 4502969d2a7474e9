// A Routing in the index layouts of Megatron-LM, Transformer Engine and Ascend.

#include "ops/support/rules.h"

namespace tenon::moe {
namespace {

// [E,capacity]: each expert's tokens, and then as padding the first tokens that it did not take.
Tensor padded_tokens(const Routing& routing) {
  const int64_t capacity = routing.num_rows() / routing.num_experts();
  TENON_CHECK(capacity <= routing.num_tokens(),
              "this layout pads each expert's rows with tokens that the expert did not receive, so the "
              "capacity must not exceed the number of tokens; got {} tokens for a capacity of {}",
              routing.num_tokens(), capacity);
  return std::get<1>(routing.to_map().t().to(kUInt8).topk(capacity, 1));
}

Tensor transformer_engine_map(const Routing& routing) {
  const Tensor map = routing.to_map();
  const int64_t experts = routing.num_experts();
  // A token's rows rise with their experts. Missing ones sort last, as row N.
  const Tensor rows_by_slot = routing.slot_rows();
  const Tensor sorted = std::get<0>(rows_by_slot.masked_fill(rows_by_slot < 0, routing.num_rows()).sort(1));
  const Tensor rows =
      pad(sorted, {0, experts - routing.num_choices()}, "constant", static_cast<double>(routing.num_rows()));
  const Tensor missing = rows == routing.num_rows();
  const Tensor their_experts = searchsorted(routing.offsets(), rows, false, /*right*/ true) - 1;
  return cat({rows.masked_fill(missing, -1), their_experts.masked_fill(missing, -1), map.sum(1, true)}, 1);
}

Tensor ascend_map(const Routing& routing) {
  const Tensor choices = routing.to_map().sum(1);
  TENON_CHECK(choices.numel() == 0 || (choices == choices[0]).all().item<bool>(),
              "Ascend's map layout needs the same number of experts for every token");
  return routing.row_tokens().argsort();
}

}  // namespace

Tensor Routing::to_map() const {
  const Tensor experts = slot_experts();
  const Tensor uses =
      experts.new_zeros({num_tokens(), num_experts() + 1}).scatter_add(1, experts + 1, ones_like(experts));
  const Tensor per_expert = uses.narrow(1, 1, num_experts());
  TENON_CHECK(uses.is_meta() || !(per_expert > 1).any().item<bool>(),
              "Routing::to_map: token {} chooses one expert twice, which a bool map cannot represent",
              (per_expert > 1).nonzero()[0][0].item<int64_t>());
  return per_expert > 0;
}

Tensor Routing::to_layout(IndexLayout layout) const {
  return named("Routing::to_layout", [&] {
    const bool by_choice = layout == IndexLayout::TransformerEngineIndices ||
                           layout == IndexLayout::AscendIndices ||
                           (layout == IndexLayout::MegatronIndices && !padded_);
    TENON_CHECK(!by_choice || !is_map_,
                "this layout needs each token's expert indices in order, which a map does not record; build "
                "the Routing with from_indices");
    TENON_CHECK(num_rows() <= INT32_MAX || layout == IndexLayout::MegatronIndices ||
                    layout == IndexLayout::MegatronMap,
                "this layout stores row indices in 32 bits, which is too few for {} rows", num_rows());
    switch (layout) {
      case IndexLayout::MegatronIndices:
        return padded_ ? padded_tokens(*this) : row_slots();
      case IndexLayout::MegatronMap:
        if (padded_) return padded_tokens(*this).flatten();
        to_map();  // refuses an expert taken twice
        return row_tokens();
      case IndexLayout::TransformerEngineIndices:
        return slot_rows_.t().flatten().to(kInt32);
      case IndexLayout::TransformerEngineMap:
        return transformer_engine_map(*this).to(kInt32);
      case IndexLayout::AscendIndices:
        return slot_rows_.flatten().to(kInt32);
      case IndexLayout::AscendMap:
        return (padded_ ? padded_tokens(*this).flatten() : ascend_map(*this)).to(kInt32);
    }
    TENON_FAIL("{} is not a valid IndexLayout value", static_cast<int>(layout));
  });
}

}  // namespace tenon::moe
