#include "rank_differences.h"

#include <nlohmann/json.hpp>
#include <set>

#include "core/src/tensor/raw_tensor.h"
#include "tenon/ops.h"

namespace tenon::detail {
namespace {

using distributed::Group;
using nlohmann::json;

// A part's name is never empty, so no other entry starts with a dot.
std::string prefix_of_own(int rank) { return message(".rank{}.", {rank}); }
std::string prefix_of_absent(int rank) { return message(".rank{}_lacks.", {rank}); }

// Shares the memory of a contiguous CPU tensor.
Tensor bytes_of(const Tensor& values) { return from_blob(values.data_ptr(), {values.nbytes()}, kUInt8); }

// A hash of each tensor's dtype, shape and values.
std::map<std::string, uint64_t> fingerprints_of(const StateDict& state) {
  const std::hash<std::string_view> hash;
  std::map<std::string, uint64_t> fingerprints;
  for (const auto& [name, tensor] : state) {
    const Tensor values = contiguous_on_host(tensor, tensor.dtype());
    fingerprints[name] = hash(message("{} {}", {values.dtype(), values.sizes()})) ^
                         hash({host_bytes(values), static_cast<size_t>(values.nbytes())});
  }
  return fingerprints;
}

Tensor encoded(const json& value) { return tensor(json::to_cbor(value), kUInt8); }
json decoded(const Tensor& bytes) {
  return json::from_cbor(host_bytes(bytes), host_bytes(bytes) + bytes.numel());
}

Tensor bytes_of_first_rank(const Tensor& own, const Group& group) {
  const Tensor length = tensor(own.numel());
  group.broadcast(length);
  Tensor bytes = group.rank() == 0 ? own : empty({length.item<int64_t>()}, kUInt8);
  group.broadcast(bytes);
  return bytes;
}

// One for each rank. They are empty except on rank 0.
std::vector<Tensor> bytes_of_each_rank(const Tensor& own, const Group& group) {
  std::vector<int64_t> counts(group.size());
  counts[0] = own.numel();
  const distributed::Exchanged received = group.all_to_all(own, counts);
  return received.rows.split_with_sizes(received.counts);
}

StateDict gathered_on_first_rank(const StateDict& own, const Group& group) {
  json layout = json::array();
  std::vector<Tensor> values;
  std::vector<Tensor> bytes = {empty({0}, kUInt8)};
  for (const auto& [name, tensor] : own) {
    layout.push_back(json::array({name, tensor.dtype(), tensor.sizes().vec()}));
    bytes.push_back(bytes_of(values.emplace_back(contiguous_on_host(tensor, tensor.dtype()))));
  }
  const std::vector<Tensor> layouts = bytes_of_each_rank(encoded(layout), group);
  const std::vector<Tensor> contents = bytes_of_each_rank(cat(bytes), group);
  StateDict all;
  for (int rank = 0; group.rank() == 0 && rank < group.size(); ++rank) {
    int64_t offset = 0;
    for (const json& entry : decoded(layouts[rank])) {
      const Tensor& tensor = all[entry[0].get<std::string>()] =
          allocate(entry[2].get<std::vector<int64_t>>(), entry[1].get<Dtype>());
      bytes_of(tensor).copy_(contents[rank].narrow(0, offset, tensor.nbytes()));
      offset += tensor.nbytes();
    }
  }
  return all;
}

}  // namespace

StateDict gather_differences(const StateDict& own, const Group& group) {
  if (group.size() == 1) return {};
  const std::map<std::string, uint64_t> ours = fingerprints_of(own);
  const auto first =
      decoded(bytes_of_first_rank(encoded(ours), group)).get<std::map<std::string, uint64_t>>();
  StateDict differences;
  for (const auto& [name, fingerprint] : ours) {
    if (!first.contains(name) || first.at(name) != fingerprint)
      differences[prefix_of_own(group.rank()) + name] = own.at(name);
  }
  for (const auto& entry : first) {
    if (!ours.contains(entry.first)) differences[prefix_of_absent(group.rank()) + entry.first] = empty({0});
  }
  return gathered_on_first_rank(differences, group);
}

std::vector<StoredTensor> entries_of_rank(const FileContents& files, int rank) {
  const std::string own = prefix_of_own(rank);
  const std::string absent = prefix_of_absent(rank);
  std::vector<StoredTensor> entries;
  std::set<std::string> replaced;
  for (const StoredTensor& entry : files.tensors) {
    if (entry.name.starts_with(absent)) replaced.insert(entry.name.substr(absent.size()));
    if (!entry.name.starts_with(own)) continue;
    replaced.insert(entries.emplace_back(entry).name.erase(0, own.size()));
  }
  for (const StoredTensor& entry : files.tensors) {
    if (!entry.name.starts_with('.') && !replaced.contains(entry.name)) entries.push_back(entry);
  }
  return entries;
}

}  // namespace tenon::detail
