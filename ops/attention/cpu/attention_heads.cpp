#include "attention_heads.h"

namespace tenon::cpu {

Range piece_of(int64_t length, int64_t pieces, int64_t index) {
  const int64_t blocks = ceil_div(length, kQueryBlock);
  const int64_t first = blocks * index / pieces * kQueryBlock;
  return {first, std::min(length, blocks * (index + 1) / pieces * kQueryBlock) - first};
}

StridedMatrix matrix_of(const Tensor& tensor, int64_t index) {
  if (!tensor.defined()) return {};
  const IntArrayRef sizes = tensor.sizes();
  const IntArrayRef strides = tensor.strides();
  const size_t rows = sizes.size() - 2;
  int64_t offset = 0;
  for (size_t d = rows; d-- > 0; index /= sizes[d]) offset += index % sizes[d] * strides[d];
  if (tensor.numel() == 0) return {detail::host_bytes(tensor), tensor.dtype(), 0, 0};
  return {detail::host_bytes(tensor) + offset * tensor.element_size(), tensor.dtype(),
          sizes[rows] > 1 ? strides[rows] : 0, sizes[rows + 1] > 1 ? strides[rows + 1] : 0};
}

int64_t Attention::head_count() const {
  return detail::checked_numel(query.sizes().slice(0, query.dim() - 2));
}

Head Attention::head(int64_t index) const {
  constexpr int64_t kFewQueries = 4;
  const int64_t blocks_per_key = ceil_div(query.size(-2), op::kDrawsPerBlock);
  return {.query = matrix_of(query, index),
          .key = matrix_of(key, index),
          .value = matrix_of(value, index),
          .mask = matrix_of(mask, index),
          .width = query.size(-1),
          .value_width = value.size(-1),
          .scale = static_cast<float>(scale),
          .causal = causal,
          .dropout_p = dropout_p,
          .stream = {stream.key, stream.offset + index * key.size(-2) * blocks_per_key},
          .blocks_per_key = blocks_per_key,
          .scores_by_rows = query.size(-2) <= kFewQueries && dropout_p == 0};
}

int64_t Attention::grain(int64_t queries, int64_t keys) const {
  // Multiply-adds, with an allowance for reading the rows and for the softmax.
  const int64_t cost = (queries + 8) * (keys + 8) * (query.size(-1) + value.size(-1) + 8);
  // A few queries are bound by reading the keys, which several threads do faster.
  return (queries < 8 ? 2 : 16) * kTaskElements / cost;
}

Tensor float_copies(const Tensor& out, int64_t copies) {
  if (copies == 1 && out.dtype() == kFloat32) return out;
  DimVector sizes{copies};
  sizes.append(out.sizes());
  return detail::allocate(sizes, kFloat32);
}

}  // namespace tenon::cpu
