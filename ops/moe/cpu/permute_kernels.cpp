// All three kernels go token by token. So a token comes from memory once however many experts take it, each
// sum has one owner and one order, and nothing needs an atomic.

#include <cstring>

#include "core/src/cpu/strided_copy.h"
#include "ops/moe/ops.h"
#include "ops/toolkit/cpu/kernel_support.h"
#include "weighted_rows.h"

namespace tenon::cpu {
namespace {

using detail::copy_bytes;
using detail::finish_streaming;
using detail::outgrows_cache;

// The two index tensors, checked to be inverses: then every row is written once, and none out of bounds.
class Plan {
 public:
  Plan(const Tensor& row_slots, const Tensor& slot_rows)
      : row_slots_(contiguous(row_slots, kInt64)), slot_rows_(contiguous(slot_rows, kInt64)) {
    const int64_t* slots = elements<int64_t>(row_slots_);
    const int64_t* rows = elements<int64_t>(slot_rows_);
    int64_t unmatched = 0;
    for (int64_t slot = 0; slot < slot_rows_.numel(); ++slot) {
      if (rows[slot] == -1) continue;
      TENON_CHECK(rows[slot] >= 0 && rows[slot] < row_slots_.numel() && slots[rows[slot]] == slot,
                  "row_slots and slot_rows must be inverse mappings, but slot_rows maps slot {} to row {}, "
                  "and row_slots does not map that row back to the slot",
                  slot, rows[slot]);
      --unmatched;
    }
    for (int64_t row = 0; row < row_slots_.numel(); ++row)
      slots[row] == -1 ? padding_.push_back(row) : void(++unmatched);
    TENON_CHECK(unmatched == 0,
                "row_slots and slot_rows must be inverse mappings, but {} rows name slots in row_slots that "
                "do not name them back in slot_rows",
                unmatched);
  }

  int64_t choices() const { return slot_rows_.size(1); }
  /// -1 for a dropped choice.
  IntArrayRef rows_of(int64_t token) const {
    return {elements<int64_t>(slot_rows_) + token * choices(), static_cast<size_t>(choices())};
  }

  template <class Body>
  void for_tokens(int64_t width, const Body& body) const {
    const int64_t tokens = slot_rows_.size(0);
    const int64_t moved = (row_slots_.numel() / std::max<int64_t>(tokens, 1) + 1) * width + choices() + 1;
    parallel_for(0, tokens, 2 * kTaskElements / moved, [&](int64_t begin, int64_t end) {
      body(begin, end);
      finish_streaming();
    });
  }

  void clear_padding(const Tensor& rows) const {
    const int64_t row_bytes = rows.size(1) * rows.element_size();
    if (row_bytes == 0) return;
    parallel_for(0, std::ssize(padding_), kTaskElements / rows.size(1), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        std::memset(detail::host_bytes(rows) + padding_[i] * row_bytes, 0, row_bytes);
    });
  }

 private:
  Tensor row_slots_;
  Tensor slot_rows_;
  std::vector<int64_t> padding_;
};

// A contiguous matrix whose rows are read and written as T. Those of a 16-bit one pass through a buffer.
template <class T>
class Rows {
 public:
  explicit Rows(const Tensor& matrix) : matrix_(contiguous(matrix, matrix.dtype())), width_(matrix.size(1)) {}

  bool is_narrow() const { return matrix_.dtype() != dtype_of<T>; }
  T* to_write(int64_t row, T* buffer) const {
    return is_narrow() ? buffer : elements<T>(matrix_) + row * width_;
  }
  void commit(int64_t row, const T* buffer) const {
    if (is_narrow()) detail::converter(matrix_.dtype(), dtype_of<T>)(bytes_of(row), 1, buffer, 1, width_);
  }
  const T* read(int64_t row, T* buffer) const {
    if (is_narrow()) detail::converter(dtype_of<T>, matrix_.dtype())(buffer, 1, bytes_of(row), 1, width_);
    return to_write(row, buffer);
  }
  /// Room for `count` rows. Only narrow rows use it, and those compute in float.
  T* buffers(int64_t count) const {
    return reinterpret_cast<T*>(task_scratch(is_narrow() ? count * width_ : 1));
  }
  int64_t buffer_step() const { return is_narrow() ? width_ : 0; }

 private:
  char* bytes_of(int64_t row) const {
    return detail::host_bytes(matrix_) + row * width_ * matrix_.element_size();
  }

  Tensor matrix_;
  int64_t width_;
};

void permute_kernel(Tensor& out, const Tensor& tokens, const Tensor& row_slots, const Tensor& slot_rows) {
  const Plan plan(row_slots, slot_rows);
  if (out.numel() == 0) return;
  const Tensor source = contiguous(tokens, tokens.dtype());
  const int64_t row_bytes = out.size(1) * out.element_size();
  const bool streamed = outgrows_cache(out);
  plan.for_tokens(out.size(1), [&](int64_t begin, int64_t end) {
    for (int64_t token = begin; token < end; ++token) {
      for (const int64_t row : plan.rows_of(token)) {
        if (row < 0) continue;
        copy_bytes(detail::host_bytes(out) + row * row_bytes, detail::host_bytes(source) + token * row_bytes,
                   row_bytes, streamed);
      }
    }
  });
  plan.clear_padding(out);
}

template <class T>
void unpermute_kernel(Tensor& out, const Tensor& rows, const Tensor& row_slots, const Tensor& slot_rows,
                      const OptionalTensor& probs) {
  const Plan plan(row_slots, slot_rows);
  if (out.numel() == 0) return;
  const Rows<T> source(rows);
  const Rows<T> result(out);
  const Tensor wide_probs = contiguous(probs, dtype_of<T>);
  const int64_t width = out.size(1);
  const bool streamed = outgrows_cache(out) && !result.is_narrow();
  plan.for_tokens(width, [&, loops = row_loops<T>()](int64_t begin, int64_t end) {
    T* buffers = source.buffers(plan.choices() + 1);
    detail::SmallVector<const T*, 16> terms;
    detail::SmallVector<T, 16> weights;
    for (int64_t token = begin; token < end; ++token, terms.clear(), weights.clear()) {
      for (int64_t j = 0; j < plan.choices(); ++j) {
        const int64_t row = plan.rows_of(token)[j];
        if (row < 0) continue;
        terms.push_back(source.read(row, buffers + (std::ssize(terms) + 1) * source.buffer_step()));
        weights.push_back(probs.defined() ? elements<T>(wide_probs)[token * plan.choices() + j] : 1);
      }
      T* sum = result.to_write(token, buffers);
      if (terms.empty()) {
        std::fill_n(sum, width, T{0});
      } else {
        loops.weighted_sum(sum, terms.data(), weights.data(), std::ssize(terms), width, streamed);
      }
      result.commit(token, sum);
    }
  });
}

template <class T>
void unpermute_backward_kernel(op::TensorPair& out, const Tensor& grad, const Tensor& rows,
                               const Tensor& row_slots, const Tensor& slot_rows, const Tensor& probs) {
  const Plan plan(row_slots, slot_rows);
  plan.clear_padding(std::get<0>(out));
  const Rows<T> upstream(grad);
  const Rows<T> source(rows);
  const Rows<T> result(std::get<0>(out));
  const Tensor weights = contiguous(probs, dtype_of<T>);
  const int64_t width = rows.size(1);
  const bool streamed = outgrows_cache(rows) && !result.is_narrow();
  write_staged(std::get<1>(out), MemoryFormat::Contiguous, dtype_of<T>, [&](const Tensor& dots) {
    if (width == 0) return detail::fill_elements(dots, 0);
    plan.for_tokens(width, [&, loops = row_loops<T>()](int64_t begin, int64_t end) {
      T* buffers = source.buffers(3);
      for (int64_t token = begin; token < end; ++token) {
        const T* dy = upstream.read(token, buffers);
        for (int64_t j = 0, slot = token * plan.choices(); j < plan.choices(); ++j, ++slot) {
          const int64_t row = plan.rows_of(token)[j];
          elements<T>(dots)[slot] = 0;
          if (row < 0) continue;
          T* scaled = result.to_write(row, buffers + source.buffer_step());
          elements<T>(dots)[slot] =
              loops.scale_and_dot(scaled, dy, source.read(row, buffers + 2 * source.buffer_step()),
                                  elements<T>(weights)[slot], width, streamed);
          result.commit(row, scaled);
        }
      }
    });
  });
}

}  // namespace

void add_permute_kernels() {
  op::moe_permute.add_kernel(kCPU, kAllDtypes, permute_kernel);
  op::moe_unpermute.add_kernel(kCPU, kComputedInFloat32, unpermute_kernel<float>)
      .add_kernel(kCPU, kFloat64, unpermute_kernel<double>);
  op::moe_unpermute_backward.add_kernel(kCPU, kComputedInFloat32, unpermute_backward_kernel<float>)
      .add_kernel(kCPU, kFloat64, unpermute_backward_kernel<double>);
}

}  // namespace tenon::cpu
