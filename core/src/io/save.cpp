// Writing safetensors files and sets of shards.

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "core/src/tensor/raw_tensor.h"
#include "rank_part_label.h"
#include "safetensors_header.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

void refuse_rank_parts(const StateDict& state) {
  for (const auto& entry : state) {
    const size_t label = entry.first.find(detail::kRankPartLabel);
    TENON_CHECK(label == std::string::npos,
                "'{}' is only this rank's part of a sharded tensor, so the other ranks' parts would be lost; "
                "call distributed::full_state_dict on all ranks, and save its result on rank 0",
                entry.first.substr(0, label));
  }
}

std::vector<StateDict> cut_into_shards(const StateDict& state, int64_t max_shard_bytes) {
  std::vector<StateDict> shards;
  int64_t filled = 0;
  for (const auto& [name, tensor] : state) {
    TENON_CHECK(tensor.defined(), "tensor '{}' is undefined", name);
    if (shards.empty() || tensor.nbytes() > max_shard_bytes - filled) {
      shards.emplace_back();
      filled = 0;
    }
    shards.back()[name] = tensor;
    filled += tensor.nbytes();
  }
  return shards;
}

// Replacing the index is what commits a save, so the new shards must not take the names that it has now.
std::string shard_name(size_t number, size_t count, const std::set<std::string>& in_use) {
  const std::string usual = fmt::format("model-{:05}-of-{:05}.safetensors", number, count);
  return in_use.contains(usual) ? fmt::format("model-{:05}-of-{:05}b.safetensors", number, count) : usual;
}

bool is_shard_name(const std::string& name) {
  std::string shape = name;
  std::ranges::replace_if(shape, [](char c) { return c >= '0' && c <= '9'; }, '0');
  return shape == "model-00000-of-00000.safetensors" || shape == "model-00000-of-00000b.safetensors";
}

std::set<std::string> indexed_shards(const fs::path& folder) try {
  std::set<std::string> names;
  if (!fs::exists(folder / detail::kIndexName)) return names;
  for (const auto& entry : detail::read_index(detail::InputFile(folder / detail::kIndexName))) {
    names.insert(entry.second);
  }
  return names;
} catch (...) {
  detail::rethrow_in(detail::kIndexName);
}

// Those of the save before, or of one that failed or was killed.
void remove_unindexed_shards(const fs::path& folder) {
  const std::set<std::string> kept = indexed_shards(folder);
  for (const fs::path& file : fs::directory_iterator(folder)) {
    if (is_shard_name(file.filename()) && !kept.contains(file.filename())) fs::remove(file);
  }
}

void write_shards(const std::vector<StateDict>& shards, const fs::path& folder, const Metadata& metadata) {
  const std::set<std::string> in_use = indexed_shards(folder);
  detail::WeightMap index;
  int64_t total_bytes = 0;
  for (size_t i = 0; i < shards.size(); ++i) {
    const std::string shard = shard_name(i + 1, shards.size(), in_use);
    save(shards[i], folder / shard, metadata);
    for (const auto& [name, tensor] : shards[i]) {
      index[name] = shard;
      total_bytes += tensor.nbytes();
    }
  }
  detail::AtomicOutputFile file(folder / detail::kIndexName);
  file.write(detail::index_text(index, total_bytes));
  file.commit();
}

}  // namespace

void save(const StateDict& state, const std::string& path) { save(state, path, {}); }

void save(const StateDict& state, const std::string& path, const Metadata& metadata) try {
  refuse_rank_parts(state);
  // Wide elements first leaves every tensor aligned, for readers that map the file.
  StateDict ordered;
  for (const int64_t width : {8, 4, 2, 1}) {
    for (const auto& [name, tensor] : state) {
      TENON_CHECK(tensor.defined(), "tensor '{}' is undefined", name);
      if (tensor.element_size() == width) ordered[name] = tensor;
    }
  }
  // Hugging Face's loaders ask for this mark.
  Metadata marked = metadata;
  marked.emplace("format", "pt");

  const std::string header = detail::header_bytes(ordered, marked);
  detail::AtomicOutputFile file(path);
  file.write(header);
  for (const auto& entry : ordered) {
    const Tensor values = detail::contiguous_on_host(entry.second, entry.second.dtype());
    file.write(values.data_ptr(), values.nbytes());
  }
  file.commit();
} catch (...) {
  detail::rethrow_in("save: " + path);
}

void save_bytes(std::string_view bytes, const std::string& path) try {
  detail::AtomicOutputFile file(path);
  file.write(bytes);
  file.commit();
} catch (...) {
  detail::rethrow_in("save_bytes: " + path);
}

void save_sharded(const StateDict& state, const std::string& folder, int64_t max_shard_bytes,
                  const Metadata& metadata) try {
  TENON_CHECK(max_shard_bytes > 0, "max_shard_bytes must be positive, got {}", max_shard_bytes);
  refuse_rank_parts(state);
  const std::vector<StateDict> shards = cut_into_shards(state, max_shard_bytes);
  fs::create_directory(
      detail::link_target(folder.ends_with('/') ? fs::path(folder).parent_path().string() : folder));
  TENON_CHECK(!fs::exists(fs::path(folder) / detail::kSingleFileName),
              "the folder already holds {}, which loaders would read instead of the shards; remove that "
              "file, or save to another folder",
              detail::kSingleFileName);
  try {
    write_shards(shards, folder, metadata);
  } catch (...) {
    remove_unindexed_shards(folder);
    throw;
  }
  remove_unindexed_shards(folder);
} catch (const fs::filesystem_error& error) {
  TENON_FAIL("save_sharded: {}: {}", folder, error.code().message());
} catch (...) {
  detail::rethrow_in("save_sharded: " + folder);
}

}  // namespace tenon
