// cuDNN's graph interface has one type of object, the descriptor: its attributes are set, it is finalised,
// and then it can be read or used by another.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "ops/cuda_backend/cudnn_api.h"
#include "tenon/error.h"

/// A function of cuDNN, which is looked up once.
#define TENON_CUDNN(Name)                                                                        \
  ([] {                                                                                          \
    static auto* const function = reinterpret_cast<cudnn::Name*>(cudnn_function("cudnn" #Name)); \
    return function;                                                                             \
  }())

namespace tenon::cuda::cudnn {

inline void check_status(int status, const char* doing) {
  TENON_CHECK(status == kSuccess,
              "cuDNN failed while {}: {}. To run without cuDNN, call cuda::set_cudnn_enabled(false)", doing,
              TENON_CUDNN(GetErrorString)(status));
}

class Descriptor {
 public:
  explicit Descriptor(int kind) {
    void* made = nullptr;
    check_status(TENON_CUDNN(BackendCreateDescriptor)(kind, &made), "making a descriptor");
    object_.reset(made, TENON_CUDNN(BackendDestroyDescriptor));
  }

  void* get() const { return object_.get(); }

  template <class T>
  Descriptor& set(int attribute, int type, std::initializer_list<T> values) {
    check_status(TENON_CUDNN(BackendSetAttribute)(get(), attribute, type, std::ssize(values), values.begin()),
                 "setting an attribute");
    return *this;
  }
  Descriptor& set(int attribute, std::initializer_list<int64_t> values) {
    return set(attribute, kInt64Type, values);
  }
  /// This descriptor keeps the part alive.
  Descriptor& set(int attribute, const Descriptor& part) {
    parts_.push_back(part);
    return set(attribute, kDescriptorType, {part.get()});
  }

  /// Returns false if cuDNN does not support what is described.
  [[nodiscard]] bool finalise() const {
    const int status = TENON_CUDNN(BackendFinalize)(get());
    if (!is_unsupported(status)) check_status(status, "finalising a descriptor");
    return status == kSuccess;
  }

  /// Overwrites the first of `values`, and drops those for which the attribute has none.
  template <class T>
  std::vector<T> read(int attribute, int type, std::vector<T> values) const {
    int64_t count = 0;
    check_status(
        TENON_CUDNN(BackendGetAttribute)(get(), attribute, type, std::ssize(values), &count, values.data()),
        "reading an attribute");
    values.resize(std::min(count, std::ssize(values)));
    return values;
  }
  /// At most `most` descriptors of that kind.
  std::vector<Descriptor> read_parts(int attribute, int kind, size_t most) const {
    std::vector<Descriptor> parts;
    std::vector<void*> objects(most);
    for (void*& object : objects) object = parts.emplace_back(kind).get();
    parts.erase(parts.begin() + std::ssize(read(attribute, kDescriptorType, objects)), parts.end());
    return parts;
  }

 private:
  std::vector<Descriptor> parts_;
  std::shared_ptr<void> object_;
};

}  // namespace tenon::cuda::cudnn
