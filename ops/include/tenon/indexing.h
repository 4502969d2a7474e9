#pragma once

#include <concepts>
#include <cstdint>
#include <optional>

#include "tenon/tensor.h"

namespace tenon::indexing {

/// In an index, adds a dimension of size 1. In a Slice, leaves a bound open.
inline constexpr std::nullopt_t None = std::nullopt;  // NOLINT(readability-identifier-naming)

/// Stands for all the dimensions that the other indices do not cover. The string "..." means the same.
struct EllipsisIndexType {};
inline constexpr EllipsisIndexType Ellipsis;  // NOLINT(readability-identifier-naming)

/// Python's `start:stop:step`. The step must be positive.
class Slice {
 public:
  Slice(std::optional<int64_t> start = None, std::optional<int64_t> stop = None,
        std::optional<int64_t> step = None)
      : start_(start.value_or(0)), stop_(stop.value_or(INT64_MAX)), step_(step.value_or(1)) {}

  int64_t start() const { return start_; }
  int64_t stop() const { return stop_; }
  int64_t step() const { return step_; }

 private:
  int64_t start_;
  int64_t stop_;
  int64_t step_;
};

/// One item of `tensor.index({...})`.
class TensorIndex {
 public:
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  TensorIndex(T integer) : kind_(Kind::Integer), integer_(static_cast<int64_t>(integer)) {}
  TensorIndex(Slice slice) : kind_(Kind::Range), slice_(slice) {}
  TensorIndex(std::nullopt_t /*none*/) : kind_(Kind::NewAxis) {}
  TensorIndex(EllipsisIndexType /*ellipsis*/) : kind_(Kind::Rest) {}
  /// Accepts only the string "...", and throws for any other.
  TensorIndex(const char* ellipsis);
  /// Indexes by a tensor of integer indices, or by a bool mask.
  TensorIndex(Tensor tensor) : kind_(Kind::Pick), tensor_(std::move(tensor)) {}
  /// A bool acts as a 0-dimensional mask: it adds a dimension of size 1 if true, and of size 0 if false.
  template <std::same_as<bool> Bool>
  TensorIndex(Bool flag) : TensorIndex(from_bool(flag)) {}

  bool is_integer() const { return kind_ == Kind::Integer; }
  bool is_slice() const { return kind_ == Kind::Range; }
  bool is_none() const { return kind_ == Kind::NewAxis; }
  bool is_ellipsis() const { return kind_ == Kind::Rest; }
  bool is_tensor() const { return kind_ == Kind::Pick; }
  const Tensor& tensor() const { return tensor_; }
  int64_t integer() const { return integer_; }
  const Slice& slice() const { return slice_; }

 private:
  enum class Kind : uint8_t { Integer, Range, NewAxis, Rest, Pick };

  static TensorIndex from_bool(bool flag);

  Kind kind_;
  int64_t integer_ = 0;
  Slice slice_;
  Tensor tensor_;
};

}  // namespace tenon::indexing

namespace tenon {

/// Read or write the elements that Python's `self[...]` selects; see Tensor::index. `index_put` writes to a
/// copy, and `index_put_` writes in place.
inline Tensor index(const Tensor& self, ArrayRef<indexing::TensorIndex> indices) {
  return self.index(indices);
}
inline Tensor index_put(const Tensor& self, ArrayRef<indexing::TensorIndex> indices, const Tensor& values,
                        bool accumulate = false) {
  return self.index_put(indices, values, accumulate);
}
inline Tensor& index_put_(const Tensor& self, ArrayRef<indexing::TensorIndex> indices, const Tensor& values,
                          bool accumulate = false) {
  return self.index_put_(indices, values, accumulate);
}

}  // namespace tenon
