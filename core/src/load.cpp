// Reading safetensors files and sets of shards.

#include <filesystem>
#include <set>

#include "layout.h"
#include "raw_tensor.h"
#include "tensor_files.h"

namespace tenon {
namespace detail {
namespace {

constexpr int64_t kPieceBytes = 1 << 20;

bool exists(const std::string& path) {
  std::error_code unknown;
  return std::filesystem::exists(path, unknown);
}

std::string file_for(const std::string& path) {
  if (!exists(path + "/.")) return path;
  for (const char* name : {kSingleFileName, kIndexName}) {
    if (exists(path + "/" + name)) return path + "/" + name;
  }
  if (const std::string pickle = path + "/pytorch_model.bin"; exists(pickle)) refuse_pickle(pickle);
  TENON_FAIL("it is not a regular file, but a folder with neither {} nor {}", kSingleFileName, kIndexName);
}

Tensor read_piece(const TensorFiles::Entry& entry, int64_t offset, IntArrayRef sizes) {
  Tensor piece = allocate(sizes, entry.dtype);
  entry.file->read(offset, piece.data_ptr(), piece.nbytes());
  normalise_bools(piece);
  return piece;
}

void read_pieces(const Tensor& target, const TensorFiles::Entry& entry, int64_t offset) {
  const int64_t size_bytes = target.numel() * element_size(entry.dtype);
  if (size_bytes <= kPieceBytes) return copy_elements(target, read_piece(entry, offset, target.sizes()));
  size_t axis = 0;
  while (target.sizes()[axis] == 1) ++axis;
  const int64_t rows = target.sizes()[axis];
  const int64_t row_bytes = size_bytes / rows;
  const int64_t rows_at_once = std::max<int64_t>(kPieceBytes / row_bytes, 1);
  DimVector sizes = target.sizes();
  for (int64_t row = 0; row < rows; row += rows_at_once) {
    sizes[axis] = std::min(rows_at_once, rows - row);
    read_pieces(
        alias(target, sizes, target.strides(), target.storage_offset() + row * target.strides()[axis]), entry,
        offset + row * row_bytes);
  }
}

}  // namespace

TensorFiles::TensorFiles(const std::string& path) {
  const std::string file = file_for(path);
  file.ends_with(".index.json") ? add_shards(file) : add_file(file);
}

void TensorFiles::add_file(const std::string& path) {
  const InputFile& file = files_.emplace_back(path);
  Header header = read_header(file, path);
  for (StoredTensor& tensor : header.tensors) entries_.push_back({std::move(tensor), &file});
  metadata_.merge(header.metadata);
}

void TensorFiles::add_shards(const std::string& index_path) {
  const WeightMap index = read_index(InputFile(index_path));
  std::set<std::string> shards;
  for (const auto& entry : index) shards.insert(entry.second);
  WeightMap found;
  for (const std::string& shard : shards) {
    try {
      const size_t first = entries_.size();
      add_file(folder_of(index_path) + shard);
      for (size_t i = first; i < entries_.size(); ++i) {
        const auto [earlier, is_new] = found.emplace(entries_[i].name, shard);
        TENON_CHECK(is_new, "tensor '{}' is in {} too", earlier->first, earlier->second);
      }
    } catch (...) {
      rethrow_in("shard " + shard);
    }
  }
  for (const auto& [name, shard] : index) {
    TENON_CHECK(found[name] == shard, "the index puts '{}' in {}, which does not hold it", name, shard);
  }
}

Tensor TensorFiles::read(const Entry& entry) { return read_piece(entry, entry.begin, entry.sizes); }

void TensorFiles::read_into(const Tensor& target, const Entry& entry) {
  target.impl().storage->bump_version();
  read_pieces(target, entry, entry.begin);
}

}  // namespace detail

StateDict load(const std::string& path) try {
  const detail::TensorFiles files(path);
  StateDict state;
  for (const auto& entry : files.entries()) state[entry.name] = detail::TensorFiles::read(entry);
  return state;
} catch (...) {
  detail::rethrow_in("load: " + path);
}

Metadata load_metadata(const std::string& path) try {
  return detail::TensorFiles(path).metadata();
} catch (...) {
  detail::rethrow_in("load_metadata: " + path);
}

}  // namespace tenon
