// A safetensors file is a 64-bit little-endian length, a JSON header of that length, and then the tensors'
// row-major bytes, without gaps. An index is JSON whose "weight_map" gives each tensor's file.
#pragma once

#include "file.h"
#include "stored_tensor.h"

namespace tenon::detail {

inline constexpr const char* kSingleFileName = "model.safetensors";
inline constexpr const char* kIndexName = "model.safetensors.index.json";

/// Checks the whole header against the size of the file. The tensors come in the order of their bytes.
FileContents read_header(const std::shared_ptr<const ByteSource>& file);

/// The length and the header of a file that holds `tensors` in their order.
std::string header_bytes(const StateDict& tensors, const Metadata& metadata);

/// For each tensor, the name of its shard in the index's folder.
using WeightMap = std::map<std::string, std::string>;
WeightMap read_index(const InputFile& file);
std::string index_text(const WeightMap& shards, int64_t total_bytes);

}  // namespace tenon::detail
