#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace tenon::detail {

/// The base class of objects owned through Ref. The reference count lives in the object, which saves an
/// allocation and a word in each handle.
class RefCounted {
 public:
  RefCounted() = default;
  RefCounted(const RefCounted&) = delete;
  RefCounted& operator=(const RefCounted&) = delete;
  virtual ~RefCounted() = default;

  // Every operator call allocates and frees a few such objects, so each thread keeps freed blocks for reuse.
  static void* operator new(size_t size_bytes);
  static void operator delete(void* object, size_t size_bytes) noexcept;

  int32_t use_count() const { return count_.load(std::memory_order_acquire); }
  void retain() noexcept { count_.fetch_add(1, std::memory_order_relaxed); }
  void release() noexcept;

 private:
  virtual void destroy() noexcept { delete this; }

  std::atomic<int32_t> count_{1};
};

/// An intrusive shared pointer to a RefCounted. T may be incomplete wherever the pointer is not dereferenced.
template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(const Ref& other) noexcept : object_(other.object_) {
    if (object_) object_->retain();
  }
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_) object_->release();
  }

  template <class... Args>
  static Ref make(Args&&... args) {
    Ref ref;
    ref.object_ = new T(std::forward<Args>(args)...);
    return ref;
  }
  /// Returns a new reference to an object that another Ref already owns.
  static Ref share(T* object) {
    Ref ref;
    ref.object_ = object;
    object->retain();
    return ref;
  }

  T* get() const { return static_cast<T*>(object_); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  RefCounted* object_ = nullptr;
};

}  // namespace tenon::detail
