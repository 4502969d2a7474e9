#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <new>
#include <utility>

#include "tenon/array_ref.h"

namespace tenon {
namespace detail {

/// A vector that stores up to N elements inline, so that an operator call needs no heap memory for shapes.
template <class T, size_t N>
class SmallVector {
 public:
  using value_type = T;

  // This constructor is not defaulted, so that value-initialisation does not zero the buffer.
  SmallVector() {}  // NOLINT(modernize-use-equals-default)
  explicit SmallVector(size_t count) { resize(count); }
  SmallVector(size_t count, const T& value) {
    reserve(count);
    while (size_ < count) new (data_ + size_++) T(value);
  }
  SmallVector(ArrayRef<T> values) { append(values); }
  SmallVector(std::initializer_list<T> values) { append(ArrayRef<T>(values.begin(), values.size())); }
  SmallVector(const SmallVector& other) { append(ArrayRef<T>(other.data(), other.size())); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  SmallVector& operator=(SmallVector other) noexcept {
    release();
    take(other);
    return *this;
  }
  ~SmallVector() { release(); }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void push_back(T value) {
    reserve(size_ + 1);
    new (data_ + size_++) T(std::move(value));
  }
  /// Appends the result of `make()`, constructed in place. This avoids a move, which would copy the
  /// element's own inline buffers.
  template <class Make>
  void push_result_of(const Make& make) {
    reserve(size_ + 1);
    new (data_ + size_) T(make());
    ++size_;
  }
  void pop_back() { data_[--size_].~T(); }
  /// `values` must not point into this vector.
  void append(ArrayRef<T> values) {
    reserve(size_ + values.size());
    T* next = data_ + size_;
    for (const T& value : values) new (next++) T(value);
    size_ += values.size();
  }
  void insert(size_t position, T value) {
    push_back(std::move(value));
    for (size_t i = size_ - 1; i > position; --i) std::swap(data_[i], data_[i - 1]);
  }
  void erase(size_t position) {
    for (size_t i = position; i + 1 < size_; ++i) data_[i] = std::move(data_[i + 1]);
    pop_back();
  }
  void resize(size_t count) {
    reserve(count);
    while (size_ > count) pop_back();
    while (size_ < count) new (data_ + size_++) T();
  }
  void clear() {
    while (size_ > 0) pop_back();
  }
  void reserve(size_t count) {
    if (count > capacity_) [[unlikely]] {
      grow(count);
    }
  }

 private:
  T* inline_data() { return reinterpret_cast<T*>(buffer_); }

  void move_elements(T* target) noexcept {
    for (T& element : *this) {
      new (target++) T(std::move(element));
      element.~T();  // NOLINT(bugprone-use-after-move): a moved-from element still needs destroying
    }
  }
  [[gnu::noinline]] void grow(size_t count) {
    T* bigger = static_cast<T*>(::operator new(2 * count * sizeof(T)));
    move_elements(bigger);
    if (data_ != inline_data()) ::operator delete(data_);
    data_ = bigger;
    capacity_ = 2 * count;
  }
  void release() noexcept {
    clear();
    if (capacity_ > N) ::operator delete(data_);
  }
  void take(SmallVector& other) noexcept {
    if (other.capacity_ > N) {
      data_ = std::exchange(other.data_, other.inline_data());
    } else {
      data_ = inline_data();
      other.move_elements(data_);
    }
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, N);
  }

  T* data_ = inline_data();
  uint32_t size_ = 0;
  uint32_t capacity_ = N;
  alignas(T) unsigned char buffer_[N * sizeof(T)];
};

}  // namespace detail

/// An owning list of sizes or strides. It converts to and from IntArrayRef.
using DimVector = detail::SmallVector<int64_t, 5>;

namespace detail {
inline std::string to_string(const DimVector& values) { return tenon::to_string(IntArrayRef(values)); }
}  // namespace detail

}  // namespace tenon
