// Sums, means and maxima of groups of a table's rows. Indices that are left out go to one extra bag at the
// end, which is dropped, so that no shape depends on the values.

#include "tenon/embedding_bag.h"

#include "ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

enum Mode : uint8_t { kSum, kMean, kMax };

TensorSpec sums_shape(const Tensor& table, const Tensor& sources, const Tensor& targets,
                      const OptionalTensor& scales, int64_t count) {
  check_floating("table", table);
  check_floating("scales", scales);
  TENON_CHECK(table.dim() == 2 && sources.dim() == 1 && sources.dtype() == kInt64 && count >= 0,
              "needs a matrix, a vector of int64 indices and a count of at least 0, got {}, {} of {}, and {}",
              table.sizes(), sources.sizes(), sources.dtype(), count);
  check_same_dtype("sources", sources, "targets", targets);
  check_sizes("targets", targets, sources.sizes());
  check_sizes("scales", scales, sources.sizes());
  return {.sizes = {count, table.size(1)}, .dtype = table.dtype()};
}

Tensor sums_reference(const Tensor& table, const Tensor& sources, const Tensor& targets,
                      const OptionalTensor& scales, int64_t count) {
  Tensor rows = widen(table.index_select(0, sources));
  if (scales.defined()) rows = rows * scales.to(rows.dtype()).unsqueeze(1);
  return rows.new_zeros({count, table.size(1)}).index_add(0, targets, rows).to(table.dtype());
}

Backward sums_gradient(Recorder& recorder, const Tensor& table, const Tensor& sources, const Tensor& targets,
                       const OptionalTensor& scales, int64_t /*count*/) {
  return [table = recorder.save_for(3, table), sources = recorder.save(sources),
          targets = recorder.save(targets), scales = recorder.save(scales)](BackwardPass& pass) {
    if (pass.needs(0)) {
      pass.set(0, op::sum_rows_into(pass.grad(), pass[targets], pass[sources], pass[scales],
                                    pass.input_sizes(0)[0]));
    }
    if (!pass.needs(3)) return;
    const Tensor rows = widen(pass[table].index_select(0, pass[sources]));
    pass.set(3, (rows * pass.grad().index_select(0, pass[targets])).sum(1));
  };
}

void check_index_vector(const char* name, const Tensor& vector) {
  TENON_CHECK(vector.dim() == 1 && (vector.dtype() == kInt64 || vector.dtype() == kInt32),
              "'{}' must be a vector of int64 or int32, got shape {} of {}", name, vector.sizes(),
              vector.dtype());
}

// How often each number below `count` occurs.
Tensor tally(const Tensor& numbers, int64_t count) {
  return numbers.new_zeros({count}).scatter_add(0, numbers, numbers.new_ones({}).expand_as(numbers));
}

// How many of `length` positions lie from each of `starts` to the next, or to the end.
Tensor spans_of(const Tensor& starts, int64_t length) {
  if (starts.numel() == 0) return starts;
  const Tensor spans = diff(constant_pad_nd(starts, {0, 1}, length));
  TENON_CHECK(holds_everywhere((starts >= 0) & (spans >= 0) & (starts[0] == 0)),
              "the offsets must start at 0, must not decrease, and must not exceed the {} indices", length);
  return spans;
}

// For each bag and column, the row that holds the first of the largest values. It is 0 for an empty bag.
Tensor rows_of_maxima(const Tensor& weight, const Tensor& indices, const Tensor& bags, int64_t count) {
  const int64_t length = indices.numel();
  const Tensor rows = weight.detach().index_select(0, indices);
  const Tensor places = bags.unsqueeze(1).expand_as(rows);
  const DimVector sizes = {count, rows.size(1)};
  const Tensor maxima = rows.new_zeros(sizes).scatter_reduce(0, places, rows, "amax", false);
  const Tensor is_largest = (rows == maxima.index_select(0, bags)) | rows.isnan();
  const Tensor candidates = where(is_largest, arange(length, indices.options()).unsqueeze(1), length);
  const Tensor first = indices.new_full(sizes, length).scatter_reduce(0, places, candidates, "amin");
  return constant_pad_nd(indices, {0, 1}).take(first);
}

}  // namespace

void declare_embedding_bag() {
  op::sum_rows_into.declare({
      .name = "tenon::sum_rows_into",
      .arguments = {"table", "sources", "targets", "scales", "count"},
      .shape = sums_shape,
      .reference = sums_reference,
      .gradient = sums_gradient,
  });
}

std::tuple<Tensor, Tensor, Tensor, Tensor> embedding_bag(const Tensor& weight, const Tensor& indices,
                                                         const Tensor& offsets, bool scale_grad_by_freq,
                                                         int64_t mode, bool sparse,
                                                         const OptionalTensor& per_sample_weights,
                                                         bool include_last_offset,
                                                         std::optional<int64_t> padding_idx) try {
  check_floating("weight", weight);
  TENON_CHECK(weight.dim() == 2, "'weight' must be a matrix, got shape {}", weight.sizes());
  check_index_vector("indices", indices);
  check_index_vector("offsets", offsets);
  TENON_CHECK(!sparse, "Tenon has no sparse gradients; set sparse to false");
  TENON_CHECK(mode >= kSum && mode <= kMax, "the mode must be 0 (sum), 1 (mean) or 2 (max), got {}", mode);
  TENON_CHECK(mode != kMax || !scale_grad_by_freq, "a maximum cannot scale its gradient by frequency");
  TENON_CHECK(mode == kSum || !per_sample_weights.defined(), "only a sum takes per_sample_weights");
  check_same_dtype("weight", weight, "per_sample_weights", per_sample_weights);
  check_sizes("per_sample_weights", per_sample_weights, indices.sizes());
  const int64_t count = offsets.numel() - (include_last_offset ? 1 : 0);
  TENON_CHECK(count >= 0, "include_last_offset needs at least one offset");

  const Tensor listed = indices.to(kInt64);
  const Tensor starts = offsets.to(kInt64);
  Tensor sizes = spans_of(starts, listed.numel());
  Tensor bags = tally(starts.slice(0, 1), listed.numel() + 1).narrow(0, 0, listed.numel()).cumsum(0);
  if (padding_idx) {
    const int64_t rows = weight.size(0);
    TENON_CHECK(*padding_idx >= -rows && *padding_idx < rows, "padding_idx {} is out of range for {} rows",
                *padding_idx, rows);
    bags = bags.masked_fill(listed == (*padding_idx + rows) % rows, count);
    sizes = tally(bags, count + 1);
  }
  sizes = sizes.narrow(0, 0, count);
  if (mode == kMax) {
    const Tensor rows = rows_of_maxima(weight, listed, bags, count + 1).narrow(0, 0, count);
    return {weight.gather(0, rows).masked_fill(sizes.unsqueeze(1) == 0, 0), bags, sizes, rows};
  }
  Tensor scales = per_sample_weights;
  // The weight of a padding index may be anything, even NaN.
  if (scales.defined() && padding_idx) scales = scales.masked_fill(bags == count, 0);
  if (mode == kMean) {
    const Tensor shares = sizes.to(detail::widened(weight.dtype())).reciprocal();
    scales = constant_pad_nd(shares, {0, 1}).index_select(0, bags);
  }
  const Tensor sums = scale_grad_by_freq ? op::sum_rows_into(embedding(weight, listed, -1, true),
                                                             arange(listed.numel(), listed.options()), bags,
                                                             scales, count + 1)
                                         : op::sum_rows_into(weight, listed, bags, scales, count + 1);
  return {sums.narrow(0, 0, count), bags, sizes, Tensor()};
} catch (...) {
  detail::rethrow_in("embedding_bag");
}

}  // namespace tenon
