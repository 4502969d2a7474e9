// Kernels that move elements by position: gather, the scatters, index_select and flip.

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "indexed_rows.h"
#include "ops/indexing/few_elements.h"
#include "ops/indexing/ops.h"
#include "ops/shape/ops.h"
#include "ops/support/rules.h"
#include "tenon/window.h"

namespace tenon::cpu {
namespace {

using detail::StridedLoop;

// The indices as int64, once all are known to be in range: a bad one must not leave a result half written.
Tensor checked_indices(const Tensor& index, const Tensor& self, int64_t dim) {
  const int64_t limit = length_of(self, dim);
  Tensor indices = index.to(kInt64);
  if (indices.numel() == 0) return indices;
  // An expanded index is checked once, not once for each repeat.
  DimVector sizes = indices.sizes();
  for (int64_t d = 0; d < indices.dim(); ++d) sizes[d] = indices.stride(d) == 0 ? 1 : sizes[d];
  const StridedLoop walk(sizes, DimVector(indices.strides()));
  parallel_for(0, walk.numel(), 2 * kTaskElements, [&](int64_t begin, int64_t end) {
    walk.for_each_run(begin, end, [&](const StridedLoop::Offsets& at, int64_t count) {
      const int64_t* values = elements<int64_t>(indices) + at[0];
      const int64_t step = walk.run_stride(0);
      // A value out of range sets the sign bit of one of the two terms; the loop has no branch, and
      // vectorises.
      int64_t signs = 0;
      for (int64_t i = 0; i < count; ++i) signs |= values[i * step] | (limit - 1 - values[i * step]);
      for (int64_t i = 0; signs < 0 && i < count; ++i) {
        TENON_CHECK(values[i * step] >= 0 && values[i * step] < limit,
                    "index {} is out of range for dimension {} of shape {}", values[i * step], dim,
                    self.sizes());
      }
    });
  });
  return indices;
}

// Narrower rows are updated faster by one thread, an element at a time.
constexpr int64_t kWideRow = 16;

// The pairs of rows, if `index` is a vector that was expanded across whole rows of both tensors.
std::optional<IndexedRows> as_rows(const Tensor& paired, const Tensor& table, int64_t dim,
                                   const Tensor& index) {
  if (dim != 0 || index.dim() < 2 || index.numel() == 0) return std::nullopt;
  int64_t width = 1;
  for (int64_t d = index.dim() - 1; d > 0; width *= index.size(d--)) {
    if (index.size(d) > 1 && (index.stride(d) != 0 || paired.stride(d) != width || table.stride(d) != width))
      return std::nullopt;
  }
  if (width == 1) return std::nullopt;
  const auto rows_of = [](const Tensor& t) { return MatrixRef{elements<char>(t), t.dtype(), t.stride(0)}; };
  return IndexedRows{rows_of(paired), rows_of(table), table.size(0), elements<int64_t>(index),
                     index.stride(0), index.size(0),  width};
}

// `count` lines of `length` elements. The steps are passed by value, so that no store can change them.
template <class T, class Move>
void move_lines(T* paired, T* picked, const int64_t* index, int64_t count, int64_t length,
                StridedLoop::Offsets across, StridedLoop::Offsets along, Move move) {
  // Whichever direction is closer in memory goes innermost.
  if (along[0] < across[0] || count == 1) {
    for (int64_t i = 0; i < count; ++i, paired += across[0], picked += across[1], index += across[2]) {
      if (along[0] == 1 && along[1] == 1 && along[2] == 1) {
#pragma GCC unroll 4
        for (int64_t j = 0; j < length; ++j) move(paired[j], picked[index[j]]);
        continue;
      }
      for (int64_t j = 0; j < length; ++j) move(paired[j * along[0]], picked[index[j * along[2]] * along[1]]);
    }
    return;
  }
  for (int64_t j = 0; j < length; ++j, paired += along[0], index += along[2]) {
    if (across[0] == 1 && across[1] == 1 && across[2] == 0) {
      T* row = picked + *index * along[1];
      for (int64_t i = 0; i < count; ++i) move(paired[i], row[i]);
    } else {
      for (int64_t i = 0; i < count; ++i)
        move(paired[i * across[0]], picked[i * across[1] + index[i * across[2]] * along[1]]);
    }
  }
}

// Where writes may meet, one thread takes all of `dim`, in order.
enum class Writes : uint8_t { MayMeet, Apart };

// Calls `move(paired, picked)` for each element of `index`: `paired` is the matching element of that tensor,
// and `picked` the element of `picked` that the index names.
template <class T, Writes kWrites = Writes::MayMeet, class Move>
void for_each_index(const Tensor& paired, const Tensor& picked, int64_t dim, const Tensor& index,
                    const Move& move) {
  if (index.numel() == 0) return;
  const DimVector strides[] = {strides_or_zero(paired), strides_or_zero(picked), strides_or_zero(index)};
  DimVector others = sizes_or_one(index);
  const int64_t length = std::exchange(others[dim], 1);
  const StridedLoop walk(others, strides);
  const StridedLoop::Offsets across = walk.dims()[0].strides;
  const StridedLoop::Offsets along = {strides[0][dim], strides[1][dim], strides[2][dim]};

  // Lines that lie side by side are taken several cache lines wide.
  const int64_t grain = std::max<int64_t>(kTaskElements / length, along[0] < across[0] ? 1 : 128);
  const int64_t piece =
      kWrites == Writes::Apart ? ceil_div(kTaskElements, std::min(grain, walk.numel())) : length;
  const int64_t groups = ceil_div(walk.numel(), grain);
  parallel_tasks(groups * ceil_div(length, piece), [&](int64_t task) {
    const int64_t line = task % groups * grain;
    const int64_t first = task / groups * piece;
    walk.for_each_run(
        line, std::min(line + grain, walk.numel()), [&](const StridedLoop::Offsets& at, int64_t count) {
          move_lines(elements<T>(paired) + at[0] + first * along[0], elements<T>(picked) + at[1],
                     elements<int64_t>(index) + at[2] + first * along[2], count,
                     std::min(piece, length - first), across, along, move);
        });
  });
}

// Gathering and scattering only move bits, so one kernel serves all dtypes of a size.
template <size_t kBytes>
void gather_kernel(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index) {
  using Element = std::array<char, kBytes>;
  dim = detail::wrap_dim(dim, self.dim());
  const Tensor indices = checked_indices(index, self, dim);
  if (const auto pairs = as_rows(out, self, dim, indices)) return read_rows(*pairs);
  for_each_index<Element, Writes::Apart>(out, self, dim, indices,
                                         [](Element& to, Element from) { to = from; });
}

template <size_t kBytes>
void scatter_kernel(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
  using Element = std::array<char, kBytes>;
  dim = detail::wrap_dim(dim, self.dim());
  if (!out.is_same(self)) detail::copy_elements(out, self);
  const Tensor indices = checked_indices(index, self, dim);
  if (const auto pairs = as_rows(src, out, dim, indices); pairs && pairs->width >= kWideRow)
    return update_rows(*pairs, RowUpdate::Copy);
  for_each_index<Element>(src, out, dim, indices, [](Element from, Element& to) { to = from; });
}

template <size_t kBytes>
void add_moving_kernels(DtypeSet dtypes) {
  op::gather.add_kernel(kCPU, dtypes, gather_kernel<kBytes>);
  op::scatter.add_kernel(kCPU, dtypes, scatter_kernel<kBytes>);
}

// NaN beats every number.
template <RowUpdate kUpdate, class T>
bool beats(T value, T best) {
  return (kUpdate == RowUpdate::Max ? value > best : value < best) | std::isnan(value);
}

template <RowUpdate kUpdate, class T>
void update_elements(const Tensor& source, const Tensor& totals, int64_t dim, const Tensor& index) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const auto update_with = [&](const auto& update) { for_each_index<T>(source, totals, dim, index, update); };
  if constexpr (kUpdate == RowUpdate::Add) {
    update_with([](T value, T& total) { total += value; });
  } else if (index.numel() > 8 * totals.numel()) {
    // Where many values meet, few set a record, and a branch is well predicted.
    update_with([](T value, T& best) {
      if (beats<kUpdate>(value, best)) best = value;
    });
  } else {
    update_with([](T value, T& best) {
      const Bits wins = -static_cast<Bits>(beats<kUpdate>(value, best));
      best = std::bit_cast<T>((std::bit_cast<Bits>(value) & wins) | (std::bit_cast<Bits>(best) & ~wins));
    });
  }
}

// Updates the result with each value of `src`, at the element that the value meets.
template <RowUpdate kUpdate>
void update_widened(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
  const Tensor indices = checked_indices(index, self, dim);
  const Dtype dtype = detail::widened(out.dtype());
  const auto update_by = [&](const Tensor& totals, const Tensor& targets) {
    const auto pairs = as_rows(src, totals, dim, targets);
    if (pairs && pairs->width >= kWideRow && (src.is_floating_point() || src.dtype() == kInt64))
      return update_rows(*pairs, kUpdate);
    // A source may be larger than its index, and only the part that is read needs converting.
    const Tensor read = src.dtype() == dtype || src.dim() != targets.dim() || targets.numel() == 0
                            ? src
                            : detail::alias(src, targets.sizes(), src.strides(), src.storage_offset());
    detail::visit_widened(
        dtype, [&]<class T>() { update_elements<kUpdate, T>(read.to(dtype), totals, dim, targets); });
  };
  // A few updates in place must not convert a large table.
  if (out.dtype() != dtype && out.is_same(self) && reaches_few(indices, out, dim)) {
    const Excerpt excerpt(indices, dim);
    const Tensor totals = self.gather(dim, excerpt.places).to(dtype);
    update_by(totals, excerpt.slots);
    constexpr std::array kBySize = {scatter_kernel<1>, scatter_kernel<2>, scatter_kernel<4>};
    return kBySize[std::countr_zero(static_cast<size_t>(out.element_size()))](out, out, dim, excerpt.places,
                                                                              totals.to(out.dtype()));
  }
  const Tensor totals = out.dtype() == dtype ? out : detail::allocate(out.sizes(), dtype);
  if (!totals.is_same(self)) detail::copy_elements(totals, self);
  update_by(totals, indices);
  if (!totals.is_same(out)) detail::copy_elements(out, totals);
}

void scatter_add_kernel(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index,
                        const Tensor& src) {
  update_widened<RowUpdate::Add>(out, self, detail::wrap_dim(dim, self.dim()), index, src);
}

template <RowUpdate kUpdate>
void scatter_extreme_kernel(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index,
                            const Tensor& src, bool include_self) {
  // Any of the values that meet will do to start from.
  const Tensor start = include_self ? self : self.scatter(dim, index, src);
  update_widened<kUpdate>(out, start, detail::wrap_dim(dim, self.dim()), index, src);
}

// The pieces of a list of indices that count up by one.
std::vector<Span> runs_of(ArrayRef<int64_t> picks) {
  std::vector<Span> runs;
  for (const int64_t pick : picks) {
    if (runs.empty() || runs.back().end != pick) runs.push_back({pick, pick});
    ++runs.back().end;
  }
  return runs;
}

void index_select_kernel(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index) {
  dim = detail::wrap_dim(dim, self.dim());
  const Tensor indices = checked_indices(index, self, dim).contiguous();
  if (out.numel() == 0) return;
  if (self.dim() == 0) return detail::copy_elements(out, self);
  const int64_t slice = out.stride(dim);
  const int64_t count = indices.numel();
  const int64_t outer = out.numel() / (count * slice);
  // Slices that lie in one piece are copied whole, and so are neighbours among them, as in padding.
  const std::vector<Span> runs = outer > 1 && self.is_contiguous()
                                     ? runs_of({elements<int64_t>(indices), static_cast<size_t>(count)})
                                     : std::vector<Span>();
  if (runs.empty() || count * slice < 4 * std::ssize(runs)) {
    DimVector strides(out.dim(), 0);
    strides[dim] = 1;
    const Tensor expanded = detail::alias(indices, out.sizes(), strides, indices.storage_offset());
    if (const auto pairs = as_rows(out, self, dim, expanded)) return read_rows(*pairs);
    out = self.gather(dim, expanded);
    return;
  }
  const MatrixRef to{elements<char>(out), out.dtype(), count * slice};
  const MatrixRef from{elements<char>(self), out.dtype(), self.size(dim) * slice};
  parallel_for(0, outer, kTaskElements / 2 / to.row_step, [&](int64_t begin, int64_t end) {
    int64_t done = 0;
    for (const Span run : runs) {
      copy_matrix(to.from(begin, done * slice), from.from(begin, run.begin * slice), end - begin,
                  run.size() * slice);
      done += run.size();
    }
  });
}

// A strided copy that walks the flipped dimensions backwards.
void flip_kernel(Tensor& out, const Tensor& self, IntArrayRef dims) {
  if (out.numel() == 0) return;
  const int64_t width = self.element_size();
  const char* last = elements<char>(self);
  DimVector strides = self.strides();
  for (const int64_t dim : self.dim() == 0 ? IntArrayRef() : dims) {
    last += (self.size(dim) - 1) * self.stride(dim) * width;
    strides[detail::wrap_dim(dim, self.dim())] *= -1;
  }
  const StridedLoop walk(out.sizes(), {DimVector(out.strides()), strides});
  const detail::ConvertRun copy = detail::converter(self.dtype(), self.dtype());
  parallel_for(0, walk.numel(), kTaskElements, [&](int64_t begin, int64_t end) {
    walk.for_each_run(begin, end, [&](const StridedLoop::Offsets& at, int64_t count) {
      copy(elements<char>(out) + at[0] * width, walk.run_stride(0), last + at[1] * width, walk.run_stride(1),
           count);
    });
  });
}

}  // namespace

void add_gather_kernels() {
  add_moving_kernels<1>({kBool, kUInt8, kInt8});
  add_moving_kernels<2>({kInt16, kFloat16, kBFloat16});
  add_moving_kernels<4>({kInt32, kFloat32});
  add_moving_kernels<8>({kInt64, kFloat64});
  op::scatter_add.add_kernel(kCPU, kAllDtypes, scatter_add_kernel);
  op::scatter_max.add_kernel(kCPU, kAllDtypes, scatter_extreme_kernel<RowUpdate::Max>);
  op::scatter_min.add_kernel(kCPU, kAllDtypes, scatter_extreme_kernel<RowUpdate::Min>);
  op::flip.add_kernel(kCPU, kAllDtypes, flip_kernel);
  op::index_select.add_kernel(kCPU, kAllDtypes, index_select_kernel);
}

}  // namespace tenon::cpu
