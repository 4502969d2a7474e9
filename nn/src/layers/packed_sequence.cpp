#include "tenon/nn/packed_sequence.h"

#include <algorithm>
#include <numeric>

#include "ops/support/rules.h"
#include "recurrent_run.h"

namespace tenon::nn {
namespace {

std::vector<int64_t> integers_of(const char* name, const Tensor& vector) {
  TENON_CHECK(vector.dim() == 1 && !vector.is_floating_point() && vector.dtype() != kBool,
              "'{}' must be a vector of integers, got shape {} of {}", name, vector.sizes(), vector.dtype());
  const Tensor host = vector.to(kCPU, kInt64).contiguous();
  return {host.data_ptr<int64_t>(), host.data_ptr<int64_t>() + host.numel()};
}

Tensor index_vector(const std::vector<int64_t>& values, Device device) {
  return tensor(values, TensorOptions(kInt64).device(device));
}

// For each packed row, its row in a padded batch of `length` steps whose first two dimensions are flattened.
std::vector<int64_t> padded_rows(IntArrayRef batch_sizes, IntArrayRef order, int64_t length,
                                 bool batch_first) {
  std::vector<int64_t> rows;
  for (int64_t t = 0; t < std::ssize(batch_sizes); ++t) {
    for (const int64_t n : order.slice(0, batch_sizes[t]))
      rows.push_back(batch_first ? n * length + t : t * std::ssize(order) + n);
  }
  return rows;
}

std::vector<int64_t> first_integers(int64_t count) {
  std::vector<int64_t> integers(count);
  std::iota(integers.begin(), integers.end(), 0);
  return integers;
}

}  // namespace

std::vector<int64_t> recurrent::checked_batch_sizes(const PackedSequence& sequence) {
  std::vector<int64_t> sizes = integers_of("batch_sizes", sequence.batch_sizes);
  const int64_t rows = sequence.data.size(0);
  TENON_CHECK(
      !sizes.empty() && sizes.back() > 0 && sizes.front() <= rows &&
          std::ranges::is_sorted(sizes, std::greater()) && std::reduce(sizes.begin(), sizes.end()) == rows,
      "the batch sizes must be positive, must not increase, and must add up to the {} rows of the data",
      rows);
  TENON_CHECK(sequence.sorted_indices.defined() == sequence.unsorted_indices.defined(),
              "a packed sequence must have both sorted_indices and unsorted_indices, or neither");
  check_sizes("sorted_indices", sequence.sorted_indices, sizes[0]);
  check_sizes("unsorted_indices", sequence.unsorted_indices, sizes[0]);
  return sizes;
}

PackedSequence pack_padded_sequence(const Tensor& input, IntArrayRef lengths, bool batch_first,
                                    bool enforce_sorted) try {
  TENON_CHECK(input.dim() >= 2 && !lengths.empty() && input.size(batch_first ? 0 : 1) == std::ssize(lengths),
              "needs an input [{},...] and a length for each of its sequences, got shape {} and {} lengths",
              batch_first ? "N,L" : "L,N", input.sizes(), lengths.size());
  const int64_t length = input.size(batch_first ? 1 : 0);
  const auto [shortest, longest] = std::ranges::minmax(lengths);
  TENON_CHECK(shortest > 0 && longest <= length, "each length must be from 1 to {}, got {}", length,
              shortest > 0 ? longest : shortest);
  TENON_CHECK(!enforce_sorted || std::ranges::is_sorted(lengths, std::greater()),
              "the lengths must not increase; pass enforce_sorted = false to have the sequences sorted");
  std::vector<int64_t> order = first_integers(std::ssize(lengths));
  std::ranges::sort(order, {}, [&](int64_t n) { return std::pair(-lengths[n], n); });
  std::vector<int64_t> batch_sizes(longest);
  for (const int64_t steps : lengths) {
    for (int64_t t = 0; t < steps; ++t) ++batch_sizes[t];
  }
  const Tensor rows = index_vector(padded_rows(batch_sizes, order, length, batch_first), input.device());
  PackedSequence packed = {input.flatten(0, 1).index_select(0, rows), index_vector(batch_sizes, kCPU)};
  if (!enforce_sorted) {
    packed.sorted_indices = index_vector(order, input.device());
    packed.unsorted_indices = packed.sorted_indices.argsort();
  }
  return packed;
} catch (...) {
  detail::rethrow_in("pack_padded_sequence");
}

PackedSequence pack_padded_sequence(const Tensor& input, const Tensor& lengths, bool batch_first,
                                    bool enforce_sorted) {
  const auto values = named("pack_padded_sequence", [&] { return integers_of("lengths", lengths); });
  return pack_padded_sequence(input, values, batch_first, enforce_sorted);
}

PackedSequence pack_sequence(TensorList sequences, bool enforce_sorted) {
  return named("pack_sequence", [&] {
    std::vector<int64_t> lengths;
    for (const Tensor& sequence : sequences) lengths.push_back(sequence.size(0));
    return pack_padded_sequence(pad_sequence(sequences, true), lengths, true, enforce_sorted);
  });
}

std::tuple<Tensor, Tensor> pad_packed_sequence(const PackedSequence& sequence, bool batch_first,
                                               double padding_value,
                                               std::optional<int64_t> total_length) try {
  const std::vector<int64_t> batch_sizes = recurrent::checked_batch_sizes(sequence);
  const int64_t batch = batch_sizes[0];
  const int64_t length = total_length.value_or(std::ssize(batch_sizes));
  TENON_CHECK(length >= std::ssize(batch_sizes), "total_length {} is less than the longest sequence's {}",
              length, batch_sizes.size());
  std::vector<int64_t> order = first_integers(batch);
  if (sequence.sorted_indices.defined()) {
    order = integers_of("sorted_indices", sequence.sorted_indices);
    std::vector<int64_t> ascending = order;
    std::ranges::sort(ascending);
    TENON_CHECK(ascending == first_integers(batch),
                "'sorted_indices' must list each of the {} sequences once", batch);
  }
  std::vector<int64_t> lengths(batch);
  for (const int64_t count : batch_sizes) {
    for (int64_t rank = 0; rank < count; ++rank) ++lengths[order[rank]];
  }
  const Tensor& data = sequence.data;
  const DimVector leading = batch_first ? DimVector{batch, length} : DimVector{length, batch};
  const Tensor blank = data.new_full(joined(leading, data.sizes().slice(1)), padding_value).flatten(0, 1);
  const Tensor rows = index_vector(padded_rows(batch_sizes, order, length, batch_first), data.device());
  return {blank.index_copy(0, rows, data).unflatten(0, leading), index_vector(lengths, kCPU)};
} catch (...) {
  detail::rethrow_in("pad_packed_sequence");
}

}  // namespace tenon::nn
