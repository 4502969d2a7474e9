#pragma once

#include <deque>

#include "safetensors_header.h"

namespace tenon::detail {

/// The tensors of a safetensors file, or of a set of shards, with every header checked and no data read yet.
/// The files stay open, so a save that replaces them meanwhile changes nothing here.
class TensorFiles {
 public:
  struct Entry : StoredTensor {
    const InputFile* file;
  };

  /// `path` is whatever `load` takes.
  explicit TensorFiles(const std::string& path);

  const std::vector<Entry>& entries() const { return entries_; }
  const Metadata& metadata() const { return metadata_; }

  static Tensor read(const Entry& entry);
  /// Fills a tensor of the entry's shape, but of any strides, dtype and device, a small piece at a time.
  static void read_into(const Tensor& target, const Entry& entry);

 private:
  void add_file(const std::string& path);
  void add_shards(const std::string& index_path);

  std::deque<InputFile> files_;
  std::vector<Entry> entries_;
  Metadata metadata_;
};

}  // namespace tenon::detail
