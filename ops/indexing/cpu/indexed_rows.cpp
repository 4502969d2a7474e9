#include "indexed_rows.h"

#include "core/src/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/indexing/cpu/indexed_rows.cpp"
#include <hwy/foreach_target.h>

#include "core/src/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

// The table's rows lie anywhere, so each is asked for this many rows before its turn.
inline constexpr int64_t kRowsAhead = 8;

HWY_INLINE void fetch(const char* row, int64_t size_bytes) {
  for (int64_t at = 0; at < std::min<int64_t>(size_bytes, 256); at += 64) __builtin_prefetch(row + at);
}

// Short rows are copied by two moves of a fixed size, which may overlap.
template <int64_t kBytes = 32>
HWY_INLINE void copy_row(char* to, const char* from, int64_t size_bytes) {
  if (kBytes == 32 && size_bytes > 2 * kBytes) {
    std::memcpy(to, from, size_bytes);
  } else if (size_bytes >= kBytes) {
    std::memcpy(to, from, kBytes);
    std::memcpy(to + size_bytes - kBytes, from + size_bytes - kBytes, kBytes);
  } else if constexpr (kBytes > 1) {
    copy_row<kBytes / 2>(to, from, size_bytes);
  }
}

void read_some(IndexedRows p, int64_t begin, int64_t end) {
  const int64_t size = element_size(p.rows.dtype);
  if (p.width * size >= 64) {
    const bool streamed = p.count * p.width * size >= detail::kStreamedBytes;
    for (int64_t r = begin; r < end; ++r) {
      if (r + kRowsAhead < end)
        fetch(p.table.from(p.indices[(r + kRowsAhead) * p.index_step]).data, p.width * size);
      detail::copy_bytes(p.rows.from(r).data, p.table.from(p.indices[r * p.index_step]).data, p.width * size,
                         streamed);
    }
    if (streamed) detail::finish_streaming();
    return;
  }
  for (int64_t r = begin; r < end; ++r) {
    copy_row(p.rows.data + r * p.rows.row_step * size,
             p.table.data + p.indices[r * p.index_step] * p.table.row_step * size, p.width * size);
  }
}

void write_some(IndexedRows p, ArrayRef<int64_t> chosen, RowUpdate /*update*/) {
  for (const int64_t r : chosen)
    copy_row(p.table.from(p.indices[r * p.index_step]).data, p.rows.from(r).data,
             p.width * element_size(p.rows.dtype));
}

// NaN beats every number.
template <class T, class P = PackFor<T>>
void update_some(IndexedRows p, ArrayRef<int64_t> chosen, RowUpdate update) {
  const auto total_of = [&](int64_t r) {
    return reinterpret_cast<Wide<T>*>(p.table.data) + p.indices[r * p.index_step] * p.table.row_step;
  };
  const auto row_of = [&](int64_t r) {
    return reinterpret_cast<const T*>(p.rows.data) + r * p.rows.row_step;
  };
  for (int64_t i = 0; i < std::ssize(chosen); ++i) {
    if (i + kRowsAhead < std::ssize(chosen)) {
      fetch(reinterpret_cast<const char*>(total_of(chosen[i + kRowsAhead])), p.width * sizeof(Wide<T>));
      fetch(reinterpret_cast<const char*>(row_of(chosen[i + kRowsAhead])), p.width * sizeof(T));
    }
    for_each_pack<P>(p.width,
                     [update, total = total_of(chosen[i]), row = row_of(chosen[i])](auto at) HWY_ATTR {
                       const P old = at.load(total);
                       const P value = at.load(row);
                       if (update == RowUpdate::Add) return at.store(total, old + value);
                       auto wins = update == RowUpdate::Max ? value > old : value < old;
                       if constexpr (!std::is_integral_v<T>) wins = either(wins, is_nan(value));
                       at.store(total, select(wins, value, old));
                     });
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(read_some);
HWY_EXPORT(write_some);

void read_rows(const IndexedRows& pairs) {
  parallel_for(0, pairs.count, kTaskElements / (pairs.width + 8),
               [&](int64_t begin, int64_t end) { HWY_DYNAMIC_DISPATCH(read_some)(pairs, begin, end); });
}

// Each task owns a part of the table, and picks out the rows that go there. Every row of the table gets its
// updates in order however many parts there are, so their number may follow the threads.
void update_rows(const IndexedRows& pairs, RowUpdate update) {
  auto* apply = TENON_FOR_TARGET(update_some<int64_t>);
  if (update == RowUpdate::Copy) {
    apply = [](IndexedRows p, ArrayRef<int64_t> chosen, RowUpdate how) {
      HWY_DYNAMIC_DISPATCH(write_some)(p, chosen, how);
    };
  } else if (is_floating_point(pairs.rows.dtype)) {
    apply = visit_floating(pairs.rows.dtype, []<class T>() { return TENON_FOR_TARGET(update_some<T>); });
  }
  // Every task reads all the indices, and fetches the cache lines of its rows whole.
  const int64_t most =
      std::min(ceil_div(pairs.count * pairs.width, 2 * kTaskElements), ceil_div(pairs.width, 2));
  const int64_t parts = std::min<int64_t>({get_num_threads(), most, pairs.table_rows});
  parallel_tasks(parts, [&](int64_t part) {
    constexpr int64_t kAtOnce = 2048;
    const int64_t first = pairs.table_rows * part / parts;
    const auto owned = static_cast<uint64_t>(pairs.table_rows * (part + 1) / parts - first);
    for (int64_t begin = 0; begin < pairs.count; begin += kAtOnce) {
      int64_t chosen[kAtOnce];
      size_t count = 0;
      for (int64_t r = begin; r < std::min(begin + kAtOnce, pairs.count); ++r) {
        chosen[count] = r;
        count += static_cast<uint64_t>(pairs.indices[r * pairs.index_step] - first) < owned;
      }
      apply(pairs, {chosen, count}, update);
    }
  });
}

}  // namespace tenon::cpu
#endif
