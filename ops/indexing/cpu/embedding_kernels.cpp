// The gradient of an embedding. The lookups are sorted by row, so that each row of the table is written by
// one thread, which adds its terms in the order of the input.

#include <numeric>

#include "ops/indexing/ops.h"
#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {
namespace {

// For each row of the table, the positions that name it, in order.
class Lookups {
 public:
  Lookups(ArrayRef<int64_t> indices, int64_t rows) : starts_(rows + 2), positions_(indices.size()) {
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

void add_row(float* __restrict sum, const float* __restrict term, int64_t width) {
  for (int64_t i = 0; i < width; ++i) sum[i] += term[i];
}

// A frequent row has many terms, which are added in blocks to stay accurate.
void sum_rows(float* sum, const float* terms, IntArrayRef positions, int64_t width) {
  constexpr size_t kBlock = 256;
  std::fill_n(sum, width, 0.0F);
  for (size_t first = 0; first < positions.size(); first += kBlock) {
    float* part = first == 0 ? sum : task_scratch(width);
    if (part != sum) std::fill_n(part, width, 0.0F);
    for (size_t i = first; i < std::min(first + kBlock, positions.size()); ++i) {
      add_row(part, terms + positions[i] * width, width);
    }
    if (part != sum) add_row(sum, part, width);
  }
}

void backward_kernel(Tensor& out, const Tensor& grad, const Tensor& indices, int64_t rows,
                     int64_t padding_idx, bool scale_grad_by_freq) {
  write_staged(out, MemoryFormat::Contiguous, kFloat32, [&](const Tensor& table) {
    const Tensor dy = contiguous(grad);
    const Tensor listed = contiguous(indices, kInt64);
    const Lookups lookups(IntArrayRef(elements<int64_t>(listed), listed.numel()), rows);
    const int64_t width = table.size(1);
    parallel_for(0, rows, kTaskElements / (width + dy.numel() / rows), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const IntArrayRef positions = row == padding_idx ? IntArrayRef() : lookups.of(row);
        float* sum = elements(table) + row * width;
        sum_rows(sum, elements(dy), positions, width);
        if (!scale_grad_by_freq || positions.empty()) continue;
        for (int64_t i = 0; i < width; ++i) sum[i] /= static_cast<float>(positions.size());
      }
    });
  });
}

}  // namespace

void add_embedding_kernels() { op::embedding_backward.add_kernel(kCPU, kComputedInFloat32, backward_kernel); }

}  // namespace tenon::cpu
