// The values that a transform keeps beside each storage.
//
// Note [Shadows]: a shadow has one element for each element of its storage, under `jvp`, or one for each
// example, under `vmap`. A view of the storage is the same view of the shadow, so views need no rules, and a
// write through one view shows in all the others. Shadows are values: several may share a tensor, and a write
// copies a tensor that anything else can see.
#pragma once

#include <vector>

#include "tenon/tensor.h"

namespace tenon::detail {

class Shadows {
 public:
  /// `leading` are the sizes that a shadow has in front of its tensor's.
  explicit Shadows(IntArrayRef leading) : leading_(leading) {}
  Shadows(const Shadows&) = delete;
  Shadows& operator=(const Shadows&) = delete;
  ~Shadows();

  bool has(const Tensor& tensor) const { return find(tensor) != nullptr; }
  /// The part of its storage's shadow that the tensor sees. The storage must have one.
  Tensor read(const Tensor& tensor) const;

  /// Makes `values` the shadow of the storage of `whole`, which must see all that its views will.
  void attach(const Tensor& whole, Tensor values);
  /// Changes the part of the shadow that `target` sees. Where there is no shadow yet, the rest is zeros.
  void write(const Tensor& target, Tensor values);
  void erase(const Tensor& tensor);

  DimVector sizes_for(IntArrayRef sizes) const;

 private:
  friend struct Shadow;

  Shadow* find(const Tensor& tensor) const;
  Tensor part_of(Shadow& shadow, const Layout& view) const;
  void lay_out_anew(Shadow& shadow) const;

  DimVector leading_;
  std::vector<Shadow*> living_;  // their storages own them
};

/// A view of all of the tensor's storage as a vector.
Tensor whole_storage(const Tensor& tensor);

/// Copies those of a transform's results that share memory with an older tensor, with each other or within
/// themselves. That sharing comes from the shadows, and the caller does not expect it.
void unshare(ArrayRef<Tensor*> results, uint64_t first_serial);

}  // namespace tenon::detail
