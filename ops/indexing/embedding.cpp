// Looking up rows of a table. The operators take a vector of indices; the public function reshapes.

#include "ops.h"
#include "ops/support/transform_rules.h"
#include "tenon/grad_mode.h"

namespace tenon {
namespace {

constinit Op<Tensor(const Tensor&, const Tensor&, int64_t, bool)> embedding_op;

void check_lookup(const char* name, const Tensor& matrix, const Tensor& indices) {
  TENON_CHECK(matrix.dim() == 2, "'{}' must be a matrix, got shape {}", name, matrix.sizes());
  TENON_CHECK(indices.dim() == 1, "the indices must be a vector, got shape {}", indices.sizes());
  TENON_CHECK(indices.dtype() == kInt64 || indices.dtype() == kInt32,
              "the indices must be int64 or int32, got {}", indices.dtype());
}

Tensor without_padding(const Tensor& grad, const Tensor& indices, int64_t padding_idx) {
  return grad.masked_fill((indices.to(kInt64) == padding_idx).unsqueeze(1), 0);
}

TensorSpec backward_shape(const Tensor& grad, const Tensor& indices, int64_t rows, int64_t /*padding_idx*/,
                          bool /*scale_grad_by_freq*/) {
  check_floating("grad", grad);
  check_lookup("grad", grad, indices);
  check_sizes("indices", indices, grad.size(0));
  return {.sizes = {rows, grad.size(1)}, .dtype = grad.dtype()};
}

Tensor backward_reference(const Tensor& grad, const Tensor& indices, int64_t rows, int64_t padding_idx,
                          bool scale_grad_by_freq) {
  const Tensor dy = without_padding(widen(grad), indices, padding_idx);
  const Tensor sums = dy.new_zeros({rows, grad.size(1)}).index_add(0, indices, dy);
  if (!scale_grad_by_freq) return sums.to(grad.dtype());
  const Tensor counts = dy.new_zeros({rows, 1}).index_add(0, indices, dy.new_ones({indices.numel(), 1}));
  return (sums / counts.clamp_min(1)).to(grad.dtype());
}

// The reference would lose the options, which matter only to the gradient.
Tensor batched_embedding(const Batch& batch, const Tensor& weight, const Tensor& indices, int64_t padding_idx,
                         bool scale_grad_by_freq) {
  if (!batch.varies(weight) && !scale_grad_by_freq)
    return embedding_op(weight, batch.folded(indices), padding_idx, false);
  if (padding_idx < 0 && !scale_grad_by_freq) return {};
  std::vector<Tensor> rows = batch.stacked(weight).unbind(0);
  for (int64_t i = 0; i < batch.size(); ++i)
    rows[i] = embedding_op(rows[i], batch.stacked(indices)[i], padding_idx, scale_grad_by_freq);
  return stack(rows);
}

}  // namespace

void declare_embedding() {
  embedding_op.declare({
      .name = "tenon::embedding",
      .arguments = {"weight", "indices", "padding_idx", "scale_grad_by_freq"},
      .shape =
          [](const Tensor& weight, const Tensor& indices, const auto&...) {
            check_lookup("weight", weight, indices);
            return TensorSpec{.sizes = {indices.numel(), weight.size(1)}, .dtype = weight.dtype()};
          },
      .reference = [](const Tensor& weight, const Tensor& indices,
                      const auto&...) { return weight.index_select(0, indices); },
      .gradient =
          [](Recorder& recorder, const Tensor& /*weight*/, const Tensor& indices, int64_t padding_idx,
             bool scale_grad_by_freq) {
            return [indices = recorder.save(indices), padding_idx, scale_grad_by_freq](BackwardPass& pass) {
              const int64_t rows = pass.input_sizes(0)[0];
              // A loop of small look-ups must not make a whole table for each.
              if (!scale_grad_by_freq && pass.grad().size(0) < rows / 32) {
                pass.running_sum(0).index_add_(0, pass[indices],
                                               without_padding(pass.grad(), pass[indices], padding_idx));
                return;
              }
              pass.set(0, op::embedding_backward(pass.grad(), pass[indices], rows, padding_idx,
                                                 scale_grad_by_freq));
            };
          },
  });
  declare_through_reference(op::embedding_backward, "tenon::embedding_backward",
                            {"grad", "indices", "rows", "padding_idx", "scale_grad_by_freq"}, backward_shape,
                            backward_reference);
  embedding_op.add_batch_rule(batched_embedding).add_tangent_rule(kLinear<embedding_op>);
}

Tensor embedding(const Tensor& weight, const Tensor& indices, int64_t padding_idx, bool scale_grad_by_freq,
                 bool sparse) {
  return named("embedding", [&] {
    TENON_CHECK(!sparse, "Tenon has no sparse gradients; set sparse to false");
    const Tensor rows = embedding_op(weight, indices.flatten(), padding_idx, scale_grad_by_freq);
    TENON_CHECK(padding_idx == -1 || (padding_idx >= -weight.size(0) && padding_idx < weight.size(0)),
                "padding_idx {} is out of range for {} rows", padding_idx, weight.size(0));
    return rows.view(joined(indices.sizes(), rows.size(1)));
  });
}

Tensor& embedding_renorm_(Tensor& self, const Tensor& indices, double max_norm, double norm_type) try {
  const NoGradGuard no_grad;
  check_floating("self", self);
  const Tensor listed = indices.flatten();
  check_lookup("self", self, listed);
  const Tensor rows = widen(self.index({listed}));
  const Tensor norms = rows.norm(norm_type, 1, true);
  // A row that is listed twice gets the same values twice.
  self.index_put_({listed},
                  where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows).to(self.dtype()));
  return self;
} catch (...) {
  detail::rethrow_in("embedding_renorm_");
}

}  // namespace tenon
