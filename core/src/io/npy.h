// NumPy's arrays, as they lie in .npy files, in .npz archives and in pickles.
#pragma once

#include "stored_tensor.h"
#include "zip_archive.h"

namespace tenon::detail {

struct NumpyArray {
  /// The byte order and the type, such as "<f4".
  std::string descr;
  DimVector sizes;
  bool fortran_order = false;

  /// Throws if Tenon reads no such type.
  const StoredType& type() const;
  DimVector strides() const;
  /// Throws unless the elements fill `source` from `begin` to its end.
  StoredElements elements(std::shared_ptr<const ByteSource> source, int64_t begin) const;
};

FileContents read_npz(const std::vector<ZipMember>& members);

}  // namespace tenon::detail
