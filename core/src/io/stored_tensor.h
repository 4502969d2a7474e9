// Where a tensor lies in a file. Each format's reader gives these, and the elements are read in one place.
#pragma once

#include <memory>

#include "byte_source.h"
#include "stored_type.h"
#include "tenon/state_dict.h"

namespace tenon::detail {

/// The most dimensions that a tensor in a file may have; NumPy's own limit.
inline constexpr int64_t kMaxFileRank = 64;

/// Consecutive elements of one type. Several tensors may view them.
struct StoredElements {
  std::shared_ptr<const ByteSource> source;
  int64_t begin;  // in bytes from the start of the source
  int64_t count;
  const StoredType* type;
  bool big_endian = false;

  /// `length` of them from `first` on, as a vector.
  Tensor read(int64_t first, int64_t length) const;
  /// Throws now if reading them would fail because of their values or their checksum.
  void verify() const;
};

struct StoredTensor {
  /// Throws if the tensor reaches outside `elements`.
  StoredTensor(std::string name, std::shared_ptr<const StoredElements> elements, IntArrayRef sizes,
               IntArrayRef strides, int64_t offset = 0);

  /// The values, in row-major order and in memory of their own.
  Tensor read() const;
  /// Fills a tensor of this shape, but of any strides, dtype and device, a small piece at a time.
  void read_into(const Tensor& target) const;

  std::string name;
  std::shared_ptr<const StoredElements> elements;
  Dtype dtype;
  DimVector sizes;
  DimVector strides;
  int64_t offset;
};

/// What a file holds, with its description checked and no element read yet.
struct FileContents {
  std::vector<StoredTensor> tensors;
  Metadata metadata;
};

/// The contents of whatever `load` takes: a file in any of its formats, or a set of shards.
FileContents open_tensor_files(const std::string& path);

}  // namespace tenon::detail
