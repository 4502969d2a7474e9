// The gradient of an embedding, and the sums of an embedding bag. The terms are sorted by the row that they
// go to, so that each row is written by one thread, which adds its terms in the order of the input.

#include <numeric>

#include "ops/indexing/ops.h"
#include "ops/moe/cpu/weighted_rows.h"
#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {
namespace {

// For each row of the table, the positions that name it, in order.
class Lookups {
 public:
  Lookups(ArrayRef<int64_t> indices, int64_t rows) : starts_(rows + 2), positions_(indices.size()) {
    if (!indices.empty() && indices.front() >= 0 && indices.back() < rows &&
        std::ranges::is_sorted(indices)) {
      // The bags of an embedding bag are in order already.
      std::iota(positions_.begin(), positions_.end(), 0);
      for (int64_t row = 0, end = 0; row < rows; starts_[++row] = end) {
        while (end < std::ssize(indices) && indices[end] == row) ++end;
      }
      return;
    }
    // A counting sort. Counted two places on, each row's end becomes the next one's start as it fills.
    for (const int64_t index : indices) {
      TENON_CHECK(index >= 0 && index < rows, "index {} is out of range for {} rows", index, rows);
      ++starts_[index + 2];
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (int64_t i = 0; i < std::ssize(indices); ++i) positions_[starts_[indices[i] + 1]++] = i;
  }

  IntArrayRef of(int64_t row) const {
    return {positions_.data() + starts_[row], positions_.data() + starts_[row + 1]};
  }

 private:
  std::vector<int64_t> starts_;
  std::vector<int64_t> positions_;
};

template <class Sum, class T>
void add_row(Sum* __restrict sum, const T* __restrict term, int64_t width) {
  for (int64_t i = 0; i < width; ++i) sum[i] += term[i];
}

// A frequent row has many terms, which are added in blocks to stay accurate.
template <class T, class Sum = Wide<T>>
void sum_rows(Sum* sum, const T* terms, IntArrayRef positions, int64_t width) {
  constexpr size_t kBlock = 256;
  std::fill_n(sum, width, Sum{0});
  for (size_t first = 0; first < positions.size(); first += kBlock) {
    Sum* part = first == 0 ? sum : task_scratch<Sum>(width);
    if (part != sum) std::fill_n(part, width, Sum{0});
    for (size_t i = first; i < std::min(first + kBlock, positions.size()); ++i) {
      add_row(part, terms + positions[i] * width, width);
    }
    if (part != sum) add_row(sum, part, width);
  }
}

template <class T, class Sum = Wide<T>>
void backward_kernel(Tensor& out, const Tensor& grad, const Tensor& indices, int64_t rows,
                     int64_t padding_idx, bool scale_grad_by_freq) {
  write_staged(out, MemoryFormat::Contiguous, dtype_of<T>, [&](const Tensor& table) {
    const Tensor dy = contiguous(grad, dtype_of<T>);
    const Tensor listed = contiguous(indices, kInt64);
    const Lookups lookups(IntArrayRef(elements<int64_t>(listed), listed.numel()), rows);
    const int64_t width = table.size(1);
    parallel_for(0, rows, kTaskElements / (width + dy.numel() / rows), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const IntArrayRef positions = row == padding_idx ? IntArrayRef() : lookups.of(row);
        T* to = elements<T>(table) + row * width;
        if (positions.empty()) {
          std::memset(static_cast<void*>(to), 0, width * sizeof(T));
          continue;
        }
        Sum* sum =
            std::is_same_v<T, Sum> ? reinterpret_cast<Sum*>(to) : task_scratch<Sum>(width, Scratch::Outputs);
        sum_rows(sum, elements<T>(dy), positions, width);
        for (int64_t i = 0; scale_grad_by_freq && i < width; ++i)
          sum[i] /= static_cast<Sum>(positions.size());
        if (!std::is_same_v<T, Sum>) copy_matrix(matrix_at(to, width), matrix_at(sum, width), 1, width);
      }
    });
  });
}

template <class T>
void sum_rows_into_kernel(Tensor& out, const Tensor& table, const Tensor& sources, const Tensor& targets,
                          const OptionalTensor& scales, int64_t count) {
  const Tensor dense_table = contiguous(table, dtype_of<T>);
  const Tensor dense_sources = contiguous(sources, kInt64);
  const Tensor dense_targets = contiguous(targets, kInt64);
  const Tensor dense_scales = contiguous(scales, dtype_of<T>);
  const Lookups lookups(IntArrayRef(elements<int64_t>(dense_targets), targets.numel()), count);
  const int64_t* source_rows = elements<int64_t>(dense_sources);
  const T* factors = elements<T>(dense_scales);
  const T* values = elements<T>(dense_table);
  const int64_t table_rows = table.size(0);
  const int64_t width = table.size(1);
  const auto weighted_sum = row_loops<T>().weighted_sum;
  write_staged(out, MemoryFormat::Contiguous, dtype_of<T>, [&](const Tensor& sums) {
    const int64_t row_cost = (width + 1) * (1 + targets.numel() / std::max<int64_t>(count, 1));
    parallel_for(0, count, kTaskElements / row_cost, [&](int64_t begin, int64_t end) {
      for (int64_t target = begin; target < end; ++target) {
        const IntArrayRef positions = lookups.of(target);
        const int64_t terms = std::ssize(positions);
        const T** rows = task_scratch<const T*>(terms, Scratch::Inputs);
        T* weights = task_scratch<T>(terms);
        for (int64_t i = 0; i < terms; ++i) {
          const int64_t row = source_rows[positions[i]];
          TENON_CHECK(row >= 0 && row < table_rows, "index {} is out of range for {} rows", row, table_rows);
          rows[i] = values + row * width;
          weights[i] = factors ? factors[positions[i]] : 1;
        }
        T* sum = elements<T>(sums) + target * width;
        if (terms == 0) {
          std::fill_n(sum, width, T{0});
        } else {
          weighted_sum(sum, rows, weights, terms, width, false);
        }
      }
    });
  });
}

}  // namespace

void add_embedding_kernels() {
  for_each_floating(
      []<class T>() { op::embedding_backward.add_kernel(kCPU, dtype_of<T>, backward_kernel<T>); });
  op::sum_rows_into.add_kernel(kCPU, kFloat32, sum_rows_into_kernel<float>);
  op::sum_rows_into.add_kernel(kCPU, kFloat64, sum_rows_into_kernel<double>);
}

}  // namespace tenon::cpu
