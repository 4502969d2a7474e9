// Sums, sums of squares, products and extremes. A long axis is cut into blocks of a fixed size, whose results
// are reduced in turn: the order of additions depends on the shape alone, and the error grows with the
// logarithm of the length.

#include <cmath>
#include <numeric>

#include "fold_loops.h"
#include "ops/reduction/ops.h"
#include "ops/reduction/sum_of_squares.h"
#include "ops/toolkit/cpu/float_rows.h"
#include "reduction_slabs.h"

namespace tenon::cpu {
namespace {

// `kSign` is 1 for the maximum and -1 for the minimum. NaN beats every number.
template <int kSign, class T>
bool beats(T challenger, T best) {
  return (kSign > 0 ? challenger > best : challenger < best) |
         (challenger != challenger);  // NOLINT(misc-redundant-expression)
}

constexpr int64_t kRun = 1024;

// Reads runs of a dense tensor as T. Widening all of it first would take eight times a mask's memory.
template <class T>
class RunReader {
 public:
  explicit RunReader(const Tensor& values)
      : bytes_(elements<char>(values)),
        width_(values.element_size()),
        convert_(values.dtype() == dtype_of<T> ? nullptr : detail::converter(dtype_of<T>, values.dtype())) {}

  bool converts() const { return convert_ != nullptr; }

  // If it converts, `count` is at most kRun, and the result lasts until the next call.
  const T* operator()(int64_t first, int64_t count) {
    if (!converts()) return reinterpret_cast<const T*>(bytes_) + first;
    convert_(buffer_, 1, bytes_ + first * width_, 1, count);
    return buffer_;
  }

 private:
  const char* bytes_;
  int64_t width_;
  detail::ConvertRun convert_;
  T buffer_[kRun];
};

// Reduces each block of dense [outer, length, inner], which gives [outer, blocks, inner] of Total.
// `reduce_block(results, reader, first, count, width)` takes `count` rows of `width` values.
template <class T, class Total, class ReduceBlock>
Tensor reduce_blocks(const Tensor& values, int64_t outer, int64_t length, int64_t inner,
                     const ReduceBlock& reduce_block) {
  const int64_t block = inner == 1 ? kRun : 64;
  const int64_t blocks = ceil_div(length, block);
  const int64_t strips = ceil_div(inner, kRun);
  Tensor partial = detail::allocate({outer * blocks * inner}, dtype_of<Total>);
  const int64_t grain = 2 * kTaskElements / (std::min(length, block) * std::min(inner, kRun));
  parallel_for(0, outer * blocks * strips, grain, [&](int64_t begin, int64_t end) {
    RunReader<T> read(values);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t piece = task / strips;
      const int64_t column = task % strips * kRun;
      const int64_t first = piece % blocks * block;
      reduce_block(elements<Total>(partial) + piece * inner + column, read,
                   (piece / blocks * length + first) * inner + column, std::min(block, length - first),
                   std::min(kRun, inner - column));
    }
  });
  return partial;
}

// One step of a fold over the middle of dense [outer, length, inner], which leaves [outer, blocks, inner].
class FoldStep {
 public:
  FoldStep(Fold fold, const Tensor& values, int64_t length, int64_t inner)
      : values_(values),
        length_(length),
        inner_(inner),
        loops_(fold_loops(fold, read_)),
        of_sums_(fold_loops(fold, sum_)) {
    // Narrow rows are taken several to a line, which fills the vectors.
    if (inner > 1 && inner < kShortRow && length >= 64) together_ = 16;
    block_ = inner == 1 ? kRun : 64 * together_;
    blocks_ = ceil_div(length, block_);
  }

  Tensor run(int64_t outer) const {
    Tensor partial = detail::allocate({outer * blocks_ * inner_}, sum_);
    const MatrixRef results{elements<char>(partial), sum_, inner_};
    if (inner_ == 1 && blocks_ == 1) {
      parallel_for(0, outer, 2 * kTaskElements / length_,
                   [&](int64_t begin, int64_t end) { fold_rows(results, begin, end); });
      return partial;
    }
    const int64_t strips = ceil_div(inner_, kRun);
    const int64_t grain = 2 * kTaskElements / (std::min(length_, block_) * std::min(inner_, kRun));
    parallel_for(0, outer * blocks_ * strips, grain, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t piece = task / strips;
        const int64_t column = task % strips * kRun;
        const int64_t first = piece % blocks_ * block_;
        fold_block(results.from(piece, column).data,
                   stored(inner_).from(piece / blocks_ * length_ + first, column),
                   std::min(block_, length_ - first), std::min(kRun, inner_ - column));
      }
    });
    return partial;
  }

 private:
  static constexpr int64_t kShortRow = 32;

  MatrixRef stored(int64_t row_step) const { return {elements<char>(values_), values_.dtype(), row_step}; }

  // Widening all of a tensor first would take eight times a mask's memory.
  MatrixRef readable(const MatrixRef& part, int64_t rows, int64_t columns) const {
    if (part.dtype == read_ && part.column_step == 1) return part;
    const MatrixRef copy{scratch_bytes(rows * columns * element_size(read_)), read_, columns};
    copy_matrix(copy, part, rows, columns);
    return copy;
  }

  // Short rows are transposed, so that each has a lane and not a vector.
  void fold_rows(const MatrixRef& results, int64_t begin, int64_t end) const {
    const bool are_short = length_ < kShortRow && end - begin >= 16;
    const int64_t at_once =
        values_.dtype() == read_ && !are_short ? end - begin : ceil_div(2 * kRun, length_);
    for (; begin < end; begin += at_once) {
      const int64_t count = std::min(at_once, end - begin);
      const MatrixRef rows = stored(length_).from(begin);
      are_short ? loops_.columns(results.from(begin).data, readable(rows.transposed(), length_, count).data,
                                 length_, count, count)
                : loops_.rows(results.from(begin).data, readable(rows, count, length_).data, count, length_);
    }
  }

  void fold_block(char* results, const MatrixRef& part, int64_t count, int64_t width) const {
    const MatrixRef block = readable(part, count, width);
    if (inner_ == 1) return loops_.rows(results, block.data, 1, count);
    const int64_t lines = together_ == 1 ? 0 : count / together_;
    if (lines == 0) return loops_.columns(results, block.data, count, block.row_step, width);
    const MatrixRef sums{scratch_bytes((together_ + 1) * width * element_size(sum_), Scratch::Outputs), sum_,
                         width};
    loops_.columns(sums.data, block.data, lines, together_ * width, together_ * width);
    const int64_t left = count - lines * together_;
    if (left > 0)
      loops_.columns(sums.from(together_).data, block.from(count - left).data, left, width, width);
    of_sums_.columns(results, sums.data, together_ + (left > 0 ? 1 : 0), width, width);
  }

  const Tensor& values_;
  int64_t length_;
  int64_t inner_;
  Dtype sum_ = widened(values_.dtype());
  Dtype read_ = values_.dtype() == kBFloat16 ? kBFloat16 : sum_;
  FoldLoops loops_;
  FoldLoops of_sums_;
  int64_t together_ = 1;
  int64_t block_;
  int64_t blocks_;
};

// From dense [outer, length, inner] to [outer, inner].
template <Fold kFold>
Tensor fold_middle(const Tensor& values, int64_t outer, int64_t length, int64_t inner) {
  Tensor partial = FoldStep(kFold, values, length, inner).run(outer);
  const int64_t blocks = partial.numel() / (outer * inner);
  return blocks == 1 ? partial : fold_middle<kFold>(partial, outer, blocks, inner);
}

template <class T>
double add_squares(const T* row, int64_t count) {
  if constexpr (std::is_same_v<T, float>) {
    const float total = count >= 16 ? sum_of_squares_of_row(row, count) : 0;
    if (total > 0x1p-90F && total < INFINITY) return total;
  }
  constexpr int64_t kWays = 8;
  double ways[kWays] = {};
  int64_t done = 0;
  for (; done + kWays <= count; done += kWays) {
    for (int64_t i = 0; i < kWays; ++i) ways[i] += double{row[done + i]} * row[done + i];
  }
  for (; done < count; ++done) ways[0] += double{row[done]} * row[done];
  return std::accumulate(ways, ways + kWays, 0.0);
}

// The same for a sum of squares. Its sums are doubles, whose range holds the square of any float.
template <class T>
Tensor add_squares_of_middle(const Tensor& values, int64_t outer, int64_t length, int64_t inner) {
  Tensor partial = reduce_blocks<T, double>(
      values, outer, length, inner,
      [inner](double* __restrict sums, RunReader<T>& read, int64_t from, int64_t count, int64_t width) {
        if (inner == 1) {
          *sums = add_squares(read(from, count), count);
          return;
        }
        std::fill_n(sums, width, 0);
        for (int64_t r = 0; r < count; ++r) {
          const T* __restrict row = read(from + r * inner, width);
          for (int64_t c = 0; c < width; ++c) sums[c] += double{row[c]} * row[c];
        }
      });
  const int64_t blocks = partial.numel() / (outer * inner);
  return blocks == 1 ? partial : fold_middle<Fold::Plus>(partial, outer, blocks, inner);
}

using ReduceMiddle = Tensor (*)(const Tensor&, int64_t, int64_t, int64_t);

// Goes through the dimensions in memory order, and reduces each run of listed ones in one step.
void reduce_slab(const Tensor& results, const Tensor& self, IntArrayRef dims, ReduceMiddle reduce_run,
                 ReduceMiddle reduce_later_runs) {
  Tensor values = detail::is_dense(self) ? self : self.clone();
  const DimVector order = detail::memory_order(values.sizes(), DimVector(values.strides()));
  const auto listed = dim_mask(dims, self.dim());
  DimVector strides(self.dim(), 0);
  int64_t inner = 1;
  int64_t length = 1;
  const auto finish_run = [&] {
    if (length == 1) return;
    values = std::exchange(reduce_run, reduce_later_runs)(values, values.numel() / (length * inner), length,
                                                          inner);
    length = 1;
  };
  for (const int64_t d : order) {
    if (listed[d]) {
      length *= self.size(d);
    } else if (self.size(d) > 1) {
      finish_run();
      strides[d] = inner;
      inner *= self.size(d);
    }
  }
  finish_run();
  detail::copy_elements(results, detail::alias(values, results.sizes(), strides, values.storage_offset()));
}

void reduce(const Tensor& out, const Tensor& self, IntArrayRef dims, ReduceMiddle reduce_run,
            ReduceMiddle reduce_later_runs) {
  for_each_slab(out, self, dims, [&](const Tensor& results, const Tensor& input) {
    reduce_slab(results, input, dims, reduce_run, reduce_later_runs);
  });
}

template <Fold kFold>
void reduce_kernel(Tensor& out, const Tensor& self, IntArrayRef dims, bool /*keepdim*/) {
  if (self.numel() == 0) return detail::fill_elements(out, kFold == Fold::Times ? 1 : 0);
  reduce(out, self, dims, fold_middle<kFold>, fold_middle<kFold>);
}

void sum_of_squares_kernel(Tensor& out, const Tensor& self, IntArrayRef dims, bool keepdim, double divisor,
                           bool root) {
  if (self.numel() > out.numel()) {
    const bool of_doubles = self.dtype() == kFloat64;
    const Tensor sums = detail::allocate(out.sizes(), kFloat64);
    reduce(sums, self, dims, of_doubles ? add_squares_of_middle<double> : add_squares_of_middle<float>,
           fold_middle<Fold::Plus>);
    const auto in_range = [](double sum) { return sum > 0x1p-900 && sum < HUGE_VAL; };
    if (!of_doubles || std::all_of(elements<double>(sums), elements<double>(sums) + sums.numel(), in_range))
      return finish_sum_of_squares(out, sums, divisor, root);
  }
  detail::copy_elements(
      out, op::sum_of_squares.entry().call_reference({self, dims.vec(), keepdim, divisor, root})[0]);
}

template <int kSign, class T>
int64_t locate_in_row(const T* row, int64_t length) {
  if constexpr (std::is_same_v<T, float>) {
    if (length >= 16) return find_in_row(row, length, extreme_of_row(row, length, kSign));
  }
  int64_t best = 0;
  for (int64_t i = 1; i < length && !std::isnan(row[best]); ++i) {
    if (beats<kSign>(row[i], row[best])) best = i;
  }
  return best;
}

template <int kSign>
void locate_kernel(Tensor& out, const Tensor& self, int64_t dim) {
  if (out.numel() == 0) return;
  const Tensor rows = contiguous(self.movedim(dim, -1), self.dtype());
  const int64_t length = rows.numel() / out.numel();
  detail::visit_widened(self.dtype(), [&]<class T>() {
    parallel_for(0, out.numel(), kTaskElements / length, [&](int64_t begin, int64_t end) {
      RunReader<T> read(rows);
      const int64_t step = read.converts() ? kRun : length;
      for (int64_t r = begin; r < end; ++r) {
        T best = 0;
        for (int64_t first = 0; first < length && !std::isnan(best); first += step) {
          const int64_t count = std::min(step, length - first);
          const T* run = read(r * length + first, count);
          const int64_t found = locate_in_row<kSign>(run, count);
          if (first > 0 && !beats<kSign>(run[found], best)) continue;
          best = run[found];
          elements<int64_t>(out)[r] = first + found;
        }
      }
    });
  });
}

}  // namespace

void add_reduction_kernels() {
  op::sum.add_kernel(kCPU, kAllDtypes, reduce_kernel<Fold::Plus>);
  op::sum_of_squares.add_kernel(kCPU, kFloatingDtypes, sum_of_squares_kernel);
  op::prod.add_kernel(kCPU, kAllDtypes, reduce_kernel<Fold::Times>);
  op::amax.add_kernel(kCPU, kAllDtypes, reduce_kernel<Fold::Max>);
  op::amin.add_kernel(kCPU, kAllDtypes, reduce_kernel<Fold::Min>);
  op::argmax.add_kernel(kCPU, kAllDtypes, locate_kernel<1>);
  op::argmin.add_kernel(kCPU, kAllDtypes, locate_kernel<-1>);
}

}  // namespace tenon::cpu
