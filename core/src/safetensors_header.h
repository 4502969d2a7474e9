// A safetensors file is a 64-bit little-endian length, a JSON header of that length, and then the tensors'
// row-major bytes, without gaps. An index is JSON whose "weight_map" gives each tensor's file.
#pragma once

#include "file.h"
#include "tenon/state_dict.h"

namespace tenon::detail {

/// The most dimensions that a tensor in a file may have; NumPy's own limit.
inline constexpr int64_t kMaxFileRank = 64;
inline constexpr const char* kSingleFileName = "model.safetensors";
inline constexpr const char* kIndexName = "model.safetensors.index.json";

struct StoredTensor {
  std::string name;
  Dtype dtype;
  std::vector<int64_t> sizes;
  int64_t begin;  // in bytes from the start of the file
  int64_t end;
};

struct Header {
  std::vector<StoredTensor> tensors;  // in the order of their bytes
  Metadata metadata;
};

/// Checks the whole header against the size of the file. `path` serves the advice for other formats.
Header read_header(const InputFile& file, const std::string& path);

/// The length and the header of a file that holds `tensors` in their order.
std::string header_bytes(const StateDict& tensors, const Metadata& metadata);

/// For each tensor, the name of its shard in the index's folder.
using WeightMap = std::map<std::string, std::string>;
WeightMap read_index(const InputFile& file);
std::string index_text(const WeightMap& shards, int64_t total_bytes);

/// Throws, with the Python that converts the file.
[[noreturn]] void refuse_pickle(const std::string& path);

/// A C++ bool must be exactly 0 or 1, and a file's need not be.
void normalise_bools(const Tensor& read);

}  // namespace tenon::detail
