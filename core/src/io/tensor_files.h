#pragma once

#include "stored_tensor.h"

namespace tenon::detail {

/// The tensors of a file in any format that `load` takes, or of a set of shards, with every header checked
/// and no data read yet.
class TensorFiles {
 public:
  using Entry = StoredTensor;

  /// `path` is whatever `load` takes.
  explicit TensorFiles(const std::string& path);

  const std::vector<Entry>& entries() const { return contents_.tensors; }
  const Metadata& metadata() const { return contents_.metadata; }

  static Tensor read(const Entry& entry) { return entry.read(); }

 private:
  void add_shards(const std::string& index_path);

  FileContents contents_;
};

}  // namespace tenon::detail
