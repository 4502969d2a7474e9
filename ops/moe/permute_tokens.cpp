// Tokens to their experts' rows and back. Each direction's gradient is the other direction.

#include "ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

void check_plan(const Tensor& row_slots, const Tensor& slot_rows) {
  TENON_CHECK(row_slots.dim() == 1 && slot_rows.dim() == 2 && row_slots.dtype() == kInt64 &&
                  slot_rows.dtype() == kInt64,
              "needs int64 row_slots [N] and slot_rows [T,k], got {} of shape {} and {} of shape {}",
              row_slots.dtype(), row_slots.sizes(), slot_rows.dtype(), slot_rows.sizes());
}

TensorSpec permute_shape(const Tensor& tokens, const Tensor& row_slots, const Tensor& slot_rows) {
  check_plan(row_slots, slot_rows);
  TENON_CHECK(tokens.dim() == 2 && tokens.size(0) == slot_rows.size(0),
              "the routing is for {} tokens, so the tokens must have shape [{}, H], got shape {}",
              slot_rows.size(0), slot_rows.size(0), tokens.sizes());
  return {.sizes = {row_slots.size(0), tokens.size(1)}, .dtype = tokens.dtype()};
}

TensorSpec unpermute_shape(const Tensor& rows, const Tensor& row_slots, const Tensor& slot_rows,
                           const OptionalTensor& probs) {
  check_plan(row_slots, slot_rows);
  check_floating("rows", rows);
  check_floating("probs", probs);
  TENON_CHECK(rows.dim() == 2 && rows.size(0) == row_slots.size(0),
              "the routing has {} rows, so the rows must have shape [{}, H], got shape {}", row_slots.size(0),
              row_slots.size(0), rows.sizes());
  TENON_CHECK(!probs.defined() || probs.sizes() == slot_rows.sizes(),
              "the routing has {} tokens of {} expert choices each, so probs must have shape {}, got {}",
              slot_rows.size(0), slot_rows.size(1), slot_rows.sizes(), probs.sizes());
  return {.sizes = {slot_rows.size(0), rows.size(1)}, .dtype = rows.dtype()};
}

// The listed rows of a matrix, with zeros for -1.
Tensor rows_or_zeros(const Tensor& matrix, const Tensor& indices) {
  return cat({matrix.new_zeros({1, matrix.size(1)}), matrix}).index_select(0, indices.flatten() + 1);
}

Tensor permute_reference(const Tensor& tokens, const Tensor& row_slots, const Tensor& slot_rows) {
  return rows_or_zeros(tokens, row_slots.floor_divide(std::max<int64_t>(slot_rows.size(1), 1)));
}

// [N,1]. A dropped slot's probability is never read, so it may be anything.
Tensor row_weights(const Tensor& probs, const Tensor& row_slots, Dtype dtype) {
  return rows_or_zeros(probs.to(dtype).reshape({probs.numel(), 1}), row_slots);
}

Tensor unpermute_reference(const Tensor& rows, const Tensor& row_slots, const Tensor& slot_rows,
                           const OptionalTensor& probs) {
  Tensor terms = widen(rows);
  if (probs.defined()) terms = terms * row_weights(probs, row_slots, terms.dtype());
  const Tensor tokens = row_slots.floor_divide(std::max<int64_t>(slot_rows.size(1), 1));
  const Tensor sums = terms.new_zeros({slot_rows.size(0) + 1, rows.size(1)}).index_add(0, tokens + 1, terms);
  return sums.narrow(0, 1, slot_rows.size(0)).to(rows.dtype());
}

std::array<TensorSpec, 2> unpermute_backward_shape(const Tensor& grad, const Tensor& rows,
                                                   const Tensor& row_slots, const Tensor& slot_rows,
                                                   const Tensor& probs) {
  check_sizes("grad", grad, unpermute_shape(rows, row_slots, slot_rows, probs).sizes);
  check_same_dtype("grad", grad, "rows", rows);
  return {TensorSpec{.sizes = rows.sizes(), .dtype = rows.dtype()},
          TensorSpec{.sizes = probs.sizes(), .dtype = probs.dtype()}};
}

op::TensorPair unpermute_backward_reference(const Tensor& grad, const Tensor& rows, const Tensor& row_slots,
                                            const Tensor& slot_rows, const Tensor& probs) {
  const Tensor spread = permute_reference(widen(grad), row_slots, slot_rows);
  const Tensor dots = (spread * widen(rows)).sum(1, true);
  return {(spread * row_weights(probs, row_slots, spread.dtype())).to(rows.dtype()),
          rows_or_zeros(dots, slot_rows).view(probs.sizes()).to(probs.dtype())};
}

Backward unpermute_gradient(Recorder& recorder, const Tensor& rows, const Tensor& row_slots,
                            const Tensor& slot_rows, const OptionalTensor& probs) {
  return [rows = recorder.save(probs.defined() ? rows : Tensor()), row_slots = recorder.save(row_slots),
          slot_rows = recorder.save(slot_rows), probs = recorder.save(probs)](BackwardPass& pass) {
    if (!pass[probs].defined())
      return pass.set(0, op::moe_permute(pass.grad(), pass[row_slots], pass[slot_rows]));
    auto [rows_grad, probs_grad] =
        op::moe_unpermute_backward(pass.grad(), pass[rows], pass[row_slots], pass[slot_rows], pass[probs]);
    pass.set(0, std::move(rows_grad));
    pass.set(3, std::move(probs_grad));
  };
}

}  // namespace

void declare_permute_tokens() {
  op::moe_permute.declare({
      .name = "tenon::moe_permute",
      .arguments = {"tokens", "row_slots", "slot_rows"},
      .shape = permute_shape,
      .reference = permute_reference,
      .gradient =
          [](Recorder& recorder, const Tensor& /*tokens*/, const Tensor& row_slots, const Tensor& slot_rows) {
            return [row_slots = recorder.save(row_slots),
                    slot_rows = recorder.save(slot_rows)](BackwardPass& pass) {
              pass.set(0, op::moe_unpermute(pass.grad(), pass[row_slots], pass[slot_rows], {}));
            };
          },
  });
  op::moe_unpermute.declare({
      .name = "tenon::moe_unpermute",
      .arguments = {"rows", "row_slots", "slot_rows", "probs"},
      .shape = unpermute_shape,
      .reference = unpermute_reference,
      .gradient = unpermute_gradient,
  });
  declare_through_reference(op::moe_unpermute_backward, "tenon::moe_unpermute_backward",
                            {"grad", "rows", "row_slots", "slot_rows", "probs"}, unpermute_backward_shape,
                            unpermute_backward_reference);
}

Tensor moe::permute(const Tensor& tokens, const Routing& routing) {
  return op::moe_permute(tokens, routing.row_slots_, routing.slot_rows_);
}

Tensor moe::unpermute(const Tensor& rows, const Routing& routing, const OptionalTensor& probs) {
  const bool one_each = probs.defined() && probs.dim() == 1 && routing.num_choices() == 1;
  return op::moe_unpermute(rows, routing.row_slots_, routing.slot_rows_,
                           one_each ? OptionalTensor(probs.unsqueeze(1)) : probs);
}

}  // namespace tenon
