#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "tenon/error.h"

namespace tenon {

/// A read-only view of contiguous values. It does not own the values, and must not outlive them.
template <class T>
class ArrayRef {
 public:
  using value_type = T;

  constexpr ArrayRef() = default;
  constexpr ArrayRef(const T& one) : data_(&one), size_(1) {}
  // The pointer type is deduced so that the size list {0, 3} is never read as a null pointer and a count.
  template <std::same_as<T> U>
  constexpr ArrayRef(const U* data, size_t size) : data_(data), size_(size) {}
  template <std::same_as<T> U>
  constexpr ArrayRef(const U* first, const U* last) : data_(first), size_(last - first) {}
  constexpr ArrayRef(const std::initializer_list<T>& list) : ArrayRef(list.begin(), list.size()) {}
  template <size_t N>
  constexpr ArrayRef(const T (&array)[N]) : data_(array), size_(N) {}
  template <class Container>
    requires requires(const Container& c) {
      { c.data() } -> std::same_as<const T*>;
    }
  constexpr ArrayRef(const Container& values) : data_(values.data()), size_(values.size()) {}

  constexpr const T* data() const { return data_; }
  constexpr size_t size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr const T* begin() const { return data_; }
  constexpr const T* end() const { return data_ + size_; }
  constexpr const T& operator[](size_t i) const { return data_[i]; }
  /// Unlike `operator[]`, `at`, `front` and `back` throw if the element does not exist.
  const T& at(size_t i) const {
    TENON_CHECK(i < size_, "index {} is outside a list of {}", i, size_);
    return data_[i];
  }
  const T& front() const { return at(0); }
  const T& back() const { return at(size_ - 1); }

  /// Returns a view of `count` values starting at index `first`. Throws if the range is out of bounds.
  ArrayRef slice(size_t first, size_t count) const {
    TENON_CHECK(first <= size_ && count <= size_ - first, "{} values from {} on are outside a list of {}",
                count, first, size_);
    return ArrayRef(data_ + first, count);
  }
  ArrayRef slice(size_t first) const { return slice(first, size_ - first); }
  /// Copies the values into a std::vector.
  std::vector<T> vec() const { return std::vector<T>(begin(), end()); }

  /// Compares the values, not their addresses.
  bool equals(ArrayRef other) const {
    if (size_ != other.size_) return false;
    for (size_t i = 0; i < size_; ++i) {
      if (data_[i] != other.data_[i]) return false;
    }
    return true;
  }
  friend bool operator==(ArrayRef a, ArrayRef b) { return a.equals(b); }

 private:
  const T* data_ = nullptr;
  size_t size_ = 0;
};

using IntArrayRef = ArrayRef<int64_t>;

/// The dimensions to reduce over. `std::nullopt` and `{}` both mean all dimensions. An empty IntArrayRef also
/// means all dimensions, except in `all` and `any`.
class OptionalIntArrayRef : public IntArrayRef {
 public:
  using IntArrayRef::IntArrayRef;
  constexpr OptionalIntArrayRef() : has_value_(false) {}
  constexpr OptionalIntArrayRef(std::nullopt_t /*all*/) : has_value_(false) {}
  constexpr OptionalIntArrayRef(IntArrayRef dims) : IntArrayRef(dims) {}

  constexpr bool has_value() const { return has_value_; }

 private:
  bool has_value_ = true;
};

/// Formats the values as in `[2, 3]`.
std::string to_string(IntArrayRef values);
std::ostream& operator<<(std::ostream& out, IntArrayRef values);

}  // namespace tenon
