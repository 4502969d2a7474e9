// Sorting and top-k, on integer keys that order as the values do. An index breaks ties, so every way of
// sorting is stable.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>

#include "ops/ordering/ops.h"
#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {
namespace {

int64_t key_of(int64_t value) { return value; }

// NaN comes just above infinity, and the two zeros are equal.
template <std::floating_point T>
int64_t key_of(T value) {
  using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  const auto bits = std::bit_cast<Bits>(value);
  const Bits magnitude = bits & std::numeric_limits<Bits>::max();
  const Bits sign = bits >> (8 * sizeof(T) - 1);
  constexpr auto kInfinity = std::bit_cast<Bits>(std::numeric_limits<T>::infinity());
  return magnitude > kInfinity ? kInfinity + 1 : (magnitude ^ sign) - sign;
}

struct Entry {
  int64_t key;
  int64_t index;

  bool operator<(const Entry& other) const {
    return key < other.key || (key == other.key && index < other.index);
  }
};

// Sorts entries whose indices rise. Up to three stable passes order them by their keys' leading bits, which
// leaves only short runs to sort among themselves.
void radix_sort(Entry* entries, Entry* spare, int64_t count) {
  if (count < 48) return std::sort(entries, entries + count);
  const int64_t least = std::ranges::min(std::span(entries, count), {}, &Entry::key).key;
  const auto offset_of = [least](const Entry& entry) { return static_cast<uint64_t>(entry.key) - least; };
  uint64_t differing = 0;
  for (const Entry& entry : std::span(entries, count)) differing |= offset_of(entry);
  if (differing == 0) return;
  const int most_digit_bits = count < 8192 ? 8 : 11;
  const int top = static_cast<int>(std::bit_width(differing));
  const int lowest = std::max(std::countr_zero(differing), top - 3 * most_digit_bits);
  const int passes = (top - lowest + most_digit_bits - 1) / most_digit_bits;
  const int digit_bits = (top - lowest + passes - 1) / passes;
  Entry* from = entries;
  for (int shift = lowest; shift < top; shift += digit_bits, std::swap(from, spare)) {
    const auto digit = [&](const Entry& entry) {
      return offset_of(entry) >> shift & ((1U << digit_bits) - 1);
    };
    int64_t starts[1 << 11];
    std::fill_n(starts, 1 << digit_bits, 0);
    for (const Entry& entry : std::span(from, count)) ++starts[digit(entry)];
    std::exclusive_scan(starts, starts + (1 << digit_bits), starts, int64_t{0});
    for (const Entry& entry : std::span(from, count)) spare[starts[digit(entry)]++] = entry;
  }
  if (from != entries) std::copy_n(from, count, entries);
  if (lowest == std::countr_zero(differing)) return;
  for (int64_t first = 0, end = 1; end <= count; ++end) {
    if (end < count && offset_of(entries[end]) >> lowest == offset_of(entries[first]) >> lowest) continue;
    if (end - first > 1) radix_sort(entries + first, from != entries ? from : spare, end - first);
    first = end;
  }
}

// Puts the `kept` first entries of a row in order at the front of `entries`, which has room for two rows.
template <class T>
void sort_row(Entry* entries, const T* row, int64_t length, int64_t kept, bool descending) {
  const auto entry_at = [=, flip = -int64_t{descending}](int64_t i) {
    return Entry{key_of(row[i]) ^ flip, i};
  };
  if (kept <= 8) {
    for (int64_t i = 0; i < length; ++i) {
      const Entry entry = entry_at(i);
      if (i >= kept && entry.key >= entries[kept - 1].key) continue;
      int64_t place = std::min(i, kept - 1);
      for (; place > 0 && entry.key < entries[place - 1].key; --place) entries[place] = entries[place - 1];
      entries[place] = entry;
    }
    return;
  }
  const bool selects = kept <= length / 16;
  int64_t size = selects ? 2 * kept : length;
  for (int64_t i = 0; i < size; ++i) entries[i] = entry_at(i);
  if (!selects) return radix_sort(entries, entries + length, length);
  // A short list takes whatever beats the worst entry that was kept when it was last cut back.
  for (int64_t i = size;;) {
    std::nth_element(entries, entries + kept - 1, entries + size);
    if (i == length) return std::sort(entries, entries + kept);
    const int64_t bound = entries[kept - 1].key;
    for (size = kept; i < length && size < 2 * kept; ++i) {
      if (entry_at(i).key < bound) entries[size++] = entry_at(i);
    }
  }
}

void sorted_indices_kernel(Tensor& out, const Tensor& self, int64_t /*k*/, int64_t dim, bool descending) {
  write_staged(out.movedim(dim, -1), MemoryFormat::Contiguous, kInt64, [&](const Tensor& result) {
    const Tensor rows = contiguous(self.movedim(dim, -1), widened(self.dtype()));
    const int64_t length = rows.dim() == 0 ? 1 : rows.size(-1);
    const int64_t kept = result.dim() == 0 ? 1 : result.size(-1);
    parallel_for(0, rows.numel() / length, kTaskElements / 8 / length, [&](int64_t begin, int64_t end) {
      const Tensor room = detail::allocate({kept <= length / 16 ? kept : length, 4}, kInt64);
      auto* entries = elements<Entry>(room);
      detail::visit_widened(rows.dtype(), [&]<class T>() {
        for (int64_t r = begin; r < end; ++r) {
          sort_row(entries, elements<T>(rows) + r * length, length, kept, descending);
          int64_t* indices = elements<int64_t>(result) + r * kept;
          for (int64_t i = 0; i < kept; ++i) indices[i] = entries[i].index;
        }
      });
    });
  });
}

// The lower of the two middle values, or NaN if there is one.
void median_kernel(Tensor& out, const Tensor& self) {
  if (self.numel() == 0) return detail::copy_elements(out, op::median.entry().call_reference({self})[0]);
  const Tensor copy = detail::allocate(self.sizes(), widened(self.dtype()));
  detail::copy_elements(copy, self);
  detail::visit_widened(self.dtype(), [&]<class T>() {
    const std::span values(elements<T>(copy), copy.numel());
    auto chosen = std::ranges::find_if(values, [](T value) { return std::isnan(value); });
    if (chosen == values.end())
      std::ranges::nth_element(values, chosen = values.begin() + (copy.numel() - 1) / 2);
    detail::converter(out.dtype(), copy.dtype())(elements<char>(out), 1, &*chosen, 1, 1);
  });
}

}  // namespace

void add_sort_kernel() {
  op::sorted_indices.add_kernel(kCPU, kAllDtypes, sorted_indices_kernel);
  op::median.add_kernel(kCPU, kFloatingDtypes, median_kernel)
      .add_kernel(kCPU, {kInt32, kInt64}, median_kernel);
}

}  // namespace tenon::cpu
