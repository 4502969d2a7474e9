#pragma once

#include <tuple>
#include <vector>

#include "tenon/factories.h"

namespace tenon {
namespace detail {

template <class T>
void append_fields(std::vector<Tensor>& fields, const T& item) {
  if constexpr (std::derived_from<T, Tensor>) {
    fields.push_back(item);
  } else if constexpr (std::is_arithmetic_v<T>) {
    fields.push_back(tensor(item));
  } else if constexpr (std::convertible_to<const T&, TensorList>) {
    fields.insert(fields.end(), item.begin(), item.end());
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    std::apply([&](const auto&... parts) { (append_fields(fields, parts), ...); }, item);
  } else {
    static_assert(
        sizeof(T) == 0,
        "an item is a Tensor, a number, a std::vector of tensors, or a pair or tuple of these; for any "
        "other, give the loader a collate function");
  }
}

std::vector<Tensor> stack_fields(const std::vector<std::vector<Tensor>>& items);

}  // namespace detail

namespace data {

/// Builds a batch by stacking each field of the items along a new first dimension, and returns one tensor for
/// each field. An item is a Tensor, a number, a std::vector of tensors, or a pair or tuple of these. Numbers
/// are converted as by `tensor()`.
template <class Item>
std::vector<Tensor> default_collate(const std::vector<Item>& items) {
  std::vector<std::vector<Tensor>> fields(items.size());
  for (size_t i = 0; i < items.size(); ++i) tenon::detail::append_fields(fields[i], items[i]);
  return tenon::detail::stack_fields(fields);
}

}  // namespace data
}  // namespace tenon
