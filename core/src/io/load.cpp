// Finding the files that a path stands for, and the format of each.

#include <cstring>
#include <filesystem>
#include <set>

#include "core/src/tensor/raw_tensor.h"
#include "npy.h"
#include "pickle.h"
#include "safetensors_header.h"
#include "torch_file.h"

namespace tenon {
namespace detail {
namespace {

// In the order in which Hugging Face's loaders look for them.
constexpr const char* kNamesInFolder[] = {kSingleFileName, kIndexName, "pytorch_model.bin",
                                          "pytorch_model.bin.index.json"};

bool exists(const std::string& path) {
  std::error_code unknown;
  return std::filesystem::exists(path, unknown);
}

std::string file_for(const std::string& path) {
  if (!exists(path + "/.")) return path;
  for (const char* name : kNamesInFolder) {
    if (exists(path + "/" + name)) return path + "/" + name;
  }
  TENON_FAIL("the path is not a regular file, but a folder that holds none of {}, {}, {} and {}",
             kNamesInFolder[0], kNamesInFolder[1], kNamesInFolder[2], kNamesInFolder[3]);
}

// The first bytes decide, whatever the name says.
FileContents contents_of(const std::shared_ptr<const ByteSource>& file) {
  constexpr size_t kTarMarkAt = 257;
  const std::string start = file->read_up_to(0, 512);
  // The length of a safetensors header may look like any format's first bytes, but its top half is zero.
  if (start.size() > 8 && start.compare(4, 5, std::string_view("\0\0\0\0{", 5)) == 0)
    return read_header(file);
  if (is_pickle(start)) return read_torch_stream(file);
  if (is_zip(start)) {
    const std::vector<ZipMember> members = zip_members(file);
    return is_torch_archive(members) ? read_torch_archive(members) : read_npz(members);
  }
  TENON_CHECK(!start.starts_with("\x93NUMPY"), "this is a NumPy .npy file; use load_npy to read it");
  TENON_CHECK(!start.starts_with("version https://git-lfs"),
              "this is a Git LFS pointer, not the file itself; run `git lfs pull` to download the file");
  TENON_CHECK(
      start.find("ustar", kTarMarkAt) != kTarMarkAt,
      "this is a tar archive; unpack it, or if PyTorch 0.1 saved it, load and save it with a newer one");
  return read_header(file);
}

FileContents contents_of_shards(const std::string& index_path) {
  const WeightMap index = read_index(InputFile(index_path));
  std::set<std::string> shards;
  for (const auto& entry : index) shards.insert(entry.second);
  FileContents all;
  WeightMap found;
  for (const std::string& shard : shards) {
    try {
      const auto file = std::make_shared<InputFile>(folder_of(index_path) + shard);
      FileContents part = contents_of(file);
      file->close_if_descriptors_are_scarce();
      all.metadata.merge(part.metadata);
      for (StoredTensor& tensor : part.tensors) {
        const auto [earlier, is_new] = found.emplace(tensor.name, shard);
        TENON_CHECK(is_new, "tensor '{}' is in {} too, but each tensor must be in only one shard",
                    earlier->first, earlier->second);
        all.tensors.push_back(std::move(tensor));
      }
    } catch (...) {
      rethrow_in("shard " + shard);
    }
  }
  for (const auto& [name, shard] : index) {
    TENON_CHECK(found[name] == shard, "the index puts '{}' in {}, which does not hold it", name, shard);
  }
  return all;
}

StateDict read_tensors(const FileContents& files) {
  StateDict state;
  // Tensors that share their elements in the file share them in memory.
  std::map<const StoredElements*, Tensor> storages;
  for (const StoredTensor& tensor : files.tensors) {
    try {
      Tensor& storage = storages[tensor.elements.get()];
      if (!storage.defined()) storage = tensor.elements->read(0, tensor.elements->count);
      state[tensor.name] = alias(storage, tensor.sizes, tensor.strides, tensor.offset);
    } catch (...) {
      rethrow_in(message("tensor '{}'", {tensor.name}));
    }
  }
  return state;
}

class BytesInMemory final : public ByteSource {
 public:
  explicit BytesInMemory(std::string_view bytes) : bytes_(bytes) {}

  int64_t size_bytes() const override { return std::ssize(bytes_); }
  void read(int64_t offset, void* bytes, int64_t count) const override {
    TENON_CHECK(offset >= 0 && count <= size_bytes() - offset,
                "the data is cut short: it ends after {} bytes", size_bytes());
    if (count > 0) std::memcpy(bytes, bytes_.data() + offset, count);
  }

 private:
  std::string_view bytes_;
};

}  // namespace

FileContents open_tensor_files(const std::string& path) {
  const std::string file = file_for(path);
  return file.ends_with(".index.json") ? contents_of_shards(file)
                                       : contents_of(std::make_shared<InputFile>(file));
}

}  // namespace detail

StateDict load(const std::string& path) try {
  return detail::read_tensors(detail::open_tensor_files(path));
} catch (...) {
  detail::rethrow_in("load: " + path);
}

StateDict load_bytes(std::string_view bytes) try {
  return detail::read_tensors(detail::contents_of(std::make_shared<detail::BytesInMemory>(bytes)));
} catch (...) {
  detail::rethrow_in("load_bytes");
}

StateDict load_shapes(const std::string& path) try {
  StateDict shapes;
  for (const detail::StoredTensor& tensor : detail::open_tensor_files(path).tensors)
    shapes[tensor.name] = detail::allocate(tensor.sizes, tensor.dtype, kMeta);
  return shapes;
} catch (...) {
  detail::rethrow_in("load_shapes: " + path);
}

Metadata load_metadata(const std::string& path) try {
  return detail::open_tensor_files(path).metadata;
} catch (...) {
  detail::rethrow_in("load_metadata: " + path);
}

}  // namespace tenon
