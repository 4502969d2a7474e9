// Fused attention. Heads are read where they lie, if their rows allow copies of 16 bytes.

#include <cmath>

#include "launchers.h"
#include "ops/attention/ops.h"
#include "ops/creation/ops.h"
#include "ops/toolkit/cuda/row_operands.h"

namespace tenon::cuda {
namespace {

bool has_instance(const Tensor& query, const Tensor& value) {
  return query.numel() > 0 && value.numel() > 0 &&
         std::max(query.size(-1), value.size(-1)) <= Attention::kWidestHead &&
         std::max(query.size(-2), value.size(-2)) <= Attention::kLongest;
}

void copy_each(TensorList outputs, TensorList results) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].defined()) detail::copy_elements(outputs[i], results[i]);
  }
}

// `heads`, or a copy whose rows are filled up with zeros, so that each begins and ends at a multiple of 16
// bytes.
Tensor in_whole_lines(const Tensor& heads) {
  const int64_t line = 16 / heads.element_size();
  const int64_t width = heads.size(-1);
  bool fits = heads.stride(-1) == 1 && width % line == 0 && starts_aligned(heads.data_ptr());
  for (int64_t d = 0; d < heads.dim() - 1; ++d) fits &= heads.size(d) == 1 || heads.stride(d) % line == 0;
  if (fits) return heads;
  const DimVector sizes = with_size(heads.sizes(), -1, detail::round_up(width, line));
  Tensor copy = width % line == 0 ? heads.new_empty(sizes) : heads.new_zeros(sizes);
  detail::copy_elements(copy.narrow(-1, 0, width), heads);
  return copy;
}

Matrix first_head(const Tensor& heads) {
  if (!heads.defined()) return {};
  return {array_of(heads), heads.size(-2), heads.size(-1), heads.stride(-2)};
}

// Through the leading `rank` dimensions of `like` in order, which operand 0 counts. The others may be absent.
Walk walk_in_order(const Tensor& like, int64_t rank, TensorList operands) {
  const IntArrayRef sizes = like.sizes().slice(0, rank);
  detail::SmallVector<DimVector, 4> strides = {detail::contiguous_strides(sizes)};
  for (const Tensor& operand : operands)
    strides.push_back(operand.defined() ? DimVector(operand.strides().slice(0, rank)) : DimVector(rank, 0));
  return walk_of(sizes, strides);
}

// The job, with the tensors that it points into.
struct Call {
  Call(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask, double dropout_p,
       bool is_causal, double scale, RandomStream stream)
      : inputs{in_whole_lines(query), in_whole_lines(key), in_whole_lines(value)},
        mask(mask),
        job{.inputs = walk_in_order(query, query.dim() - 2, inputs),
            .query = first_head(inputs[0]),
            .key = first_head(inputs[1]),
            .value = first_head(inputs[2]),
            .mask = array_of(mask),
            .mask_query_step = mask.defined() && mask.size(-2) > 1 ? mask.stride(-2) : 0,
            .mask_key_step = mask.defined() && mask.size(-1) > 1 ? mask.stride(-1) : 0,
            .scale = static_cast<float>(scale),
            .causal = is_causal,
            .drop_below = static_cast<uint32_t>(std::ceil(static_cast<float>(dropout_p) * 0x1p24F)),
            .kept_factor = static_cast<float>(op::dropout_scale(dropout_p)),
            .stream = stream} {}

  const Attention& writing(const Tensor& first, const Tensor& second = {}) {
    job.outputs = walk_in_order(inputs[0], inputs[0].dim() - 2, {mask, first, second});
    job.results[0] = first_head(first);
    job.results[1] = first_head(second);
    return job;
  }

  std::vector<Tensor> inputs;
  Tensor mask;
  Attention job;
};

// A few queries, as in generating text, would leave most of a GPU idle unless several blocks share their
// keys. Only the shapes count, so the order of additions is the same on every GPU.
int64_t keys_in_a_piece(const Attention& job) {
  constexpr int64_t kWantedBlocks = 512;
  constexpr int64_t kMostPieces = 128;
  constexpr int64_t kFewestKeys = 256;
  const int64_t blocks = job.inputs.count * detail::ceil_div(job.query.rows, 64);
  const int64_t pieces = std::clamp<int64_t>(kWantedBlocks / blocks, 1, kMostPieces);
  return std::max(detail::round_up(detail::ceil_div(job.key.rows, pieces), Attention::kPieceStep),
                  kFewestKeys);
}

void forward_kernel(op::TensorTriple& out, const Tensor& query, const Tensor& key, const Tensor& value,
                    const OptionalTensor& mask, double dropout_p, bool is_causal, double scale,
                    RandomStream stream, bool keep_unrounded) {
  const auto& [output, statistics, unrounded] = out;
  if (!has_instance(query, value)) {
    return copy_each({output, statistics, unrounded},
                     op::attention.entry().call_reference(
                         {query, key, value, mask, dropout_p, is_causal, scale, stream, keep_unrounded}));
  }
  Call call(query, key, value, mask, dropout_p, is_causal, scale, stream);
  Attention& job = call.job;
  job.piece_keys = static_cast<int>(keys_in_a_piece(job));
  job.pieces =
      detail::ceil_div(is_causal ? std::min(job.key.rows, job.query.rows) : job.key.rows, job.piece_keys);
  if (job.pieces == 1) {
    job.statistics = pointer_to<float>(statistics);
    return launch_attention(call.writing(unrounded, output));
  }
  const Tensor piece_outputs = statistics.new_empty({job.pieces, output.numel()});
  const Tensor piece_statistics = statistics.new_empty({job.pieces, statistics.numel()});
  job.statistics = pointer_to<float>(piece_statistics);
  launch_attention(call.writing(
      detail::alias(piece_outputs, output.sizes(), detail::contiguous_strides(output.sizes()), 0)));
  launch_attention_merge({walk_in_order(output, output.dim() - 1, output), job.pieces, output.size(-1),
                          pointer_to<float>(piece_outputs), job.statistics, array_of(output),
                          pointer_to<float>(unrounded), pointer_to<float>(statistics)});
}

void backward_kernel(std::vector<Tensor>& out, const Tensor& grad, const Tensor& query, const Tensor& key,
                     const Tensor& value, const OptionalTensor& mask, const Tensor& output,
                     const Tensor& statistics, double dropout_p, bool is_causal, double scale,
                     RandomStream stream, bool for_mask) {
  if (!has_instance(query, value)) {
    return copy_each(
        out, op::attention_backward.entry().call_reference({grad, query, key, value, mask, output, statistics,
                                                            dropout_p, is_causal, scale, stream, for_mask}));
  }
  Call call(query, key, value, mask, dropout_p, is_causal, scale, stream);
  const Tensor dy = in_whole_lines(grad.to(query.dtype()));
  const Tensor y = with_dense_rows(output.to(kFloat32));
  const Tensor saved = contiguous(statistics);
  const Walk queries = walk_in_order(query, query.dim() - 1, {dy, y});
  const Tensor terms = saved.new_empty({queries.count, sizeof(QueryTerms) / sizeof(float)});
  const Tensor scores_grad =
      for_mask ? saved.new_zeros(with_size(query.sizes(), -1, key.size(-2))) : Tensor();
  call.job.statistics = pointer_to<float>(saved);
  call.job.grad = first_head(dy);
  call.job.grads = walk_in_order(query, query.dim() - 2, dy);
  call.job.terms = pointer_to<QueryTerms>(terms);
  call.job.scores_grad = pointer_to<float>(scores_grad);

  launch_query_terms(call.job, queries, pointer_to<float>(y), y.size(-1));
  launch_query_gradient(call.writing(out[0]));
  launch_key_gradients(call.writing(out[1], out[2]));
  if (for_mask) detail::copy_elements(out[3], scores_grad.sum_to_size(mask.sizes()));
}

void rotation_kernel(Tensor& out, const Tensor& x, const Tensor& table, bool interleaved, bool inverse) {
  if (out.numel() == 0) return;
  const Tensor input = with_dense_rows(x);
  const Tensor angles = with_dense_rows(table.to(kFloat32));
  const auto leading = [&](IntArrayRef all) { return DimVector(all.slice(0, x.dim() - 1)); };
  const Walk rows = walk_of(leading(x.sizes()), {leading(out.strides()), leading(input.strides()),
                                                 leading(detail::broadcast_strides(angles, x.sizes()))});
  launch_rotation({rows, array_of(out), array_of(input), pointer_to<float>(angles), x.size(-1) / 2,
                   interleaved, inverse});
}

void rotary_kernel(Tensor& out, const Tensor& x, double base, int64_t offset, bool interleaved,
                   bool inverse) {
  if (out.numel() == 0) return;
  const Tensor table = x.new_empty({x.size(-2), x.size(-1)}, kFloat32);
  launch_rotary_table({pointer_to<float>(table), x.size(-2), x.size(-1) / 2, base, offset});
  rotation_kernel(out, x, table, interleaved, inverse);
}

}  // namespace

void add_attention_kernels() {
  add_kernel<forward_kernel>(op::attention, kBelowFloat64);
  add_kernel<backward_kernel>(op::attention_backward, kBelowFloat64);
  add_kernel<rotation_kernel>(op::rotate_pairs, kBelowFloat64);
  add_kernel<rotary_kernel>(op::rotary_embedding, kBelowFloat64);
}

}  // namespace tenon::cuda
