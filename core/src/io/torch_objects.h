// What the objects in a pickle of torch.save mean.
#pragma once

#include <map>

#include "pickle.h"
#include "stored_tensor.h"

namespace tenon::detail {

/// A storage, as a pickle refers to it.
struct StorageReference {
  explicit StorageReference(const PickleObject& external);

  std::string key;
  const StoredType* type;
  int64_t size_bytes;
  /// Where a view of the storage starts, in elements. Only PyTorch 0.3 and earlier saved such views.
  int64_t offset = 0;
};

/// Where a storage's bytes lie.
struct StoragePlace {
  std::shared_ptr<const ByteSource> source;
  int64_t begin;
  int64_t size_bytes;
  bool big_endian = false;
};
using StoragePlaces = std::map<std::string, StoragePlace>;

/// Throws unless `name` is on the fixed list of tensor constructors and plain containers.
void check_torch_name(const std::string& name);

/// Every tensor, number and string in the pickle, named by the keys and indices that lead to it.
FileContents flatten_torch_objects(const Pickle& pickle, const StoragePlaces& storages);

}  // namespace tenon::detail
