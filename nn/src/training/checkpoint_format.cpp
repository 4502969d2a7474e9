#include "checkpoint_format.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <zlib.h>

#include <charconv>

#include "core/src/tensor/raw_tensor.h"

namespace tenon::detail {
namespace {

constexpr int kFormatVersion = 3;
constexpr const char* kVersionKey = "tenon.checkpoint.version";
constexpr const char* kChecksumKey = "tenon.checkpoint.crc32";
constexpr const char* kPartsKey = "tenon.checkpoint.parts";
constexpr std::string_view kSettingPrefix = "setting.";

// Of what a file means, not of where its bytes lie, so that any safetensors writer may rewrite it.
class Checksum {
 public:
  explicit Checksum(const Metadata& metadata) {
    for (const auto& [key, value] : metadata) {
      if (key == kChecksumKey) continue;
      add_text(key);
      add_text(value);
    }
  }

  /// In the order of the names.
  void add_tensor(const std::string& name, const Tensor& tensor) {
    const Tensor values = contiguous_on_host(tensor, tensor.dtype());
    add_text(name);
    add_text(to_string(values.dtype()));
    add_text(to_string(values.sizes()));
    if (values.numel() > 0) add(values.data_ptr(), values.nbytes());
  }

  std::string text() const { return fmt::format("{:08x}", crc_); }

 private:
  void add(const void* bytes, size_t count) { crc_ = crc32_z(crc_, static_cast<const Bytef*>(bytes), count); }
  void add_text(const std::string& text) { add(text.c_str(), text.size() + 1); }

  uLong crc_ = 0;
};

void check_version(const Metadata& metadata) {
  TENON_CHECK(metadata.contains(kVersionKey),
              "the file holds tensors, but is not a checkpoint; use load or load_into");
  const std::string& text = metadata.at(kVersionKey);
  int64_t version = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), version).ptr;
  TENON_CHECK(version >= 1 && end == text.data() + text.size(),
              "the checkpoint is damaged: its format version is '{}', which is not a positive whole number",
              text);
  TENON_CHECK(
      version <= kFormatVersion,
      "the checkpoint has format version {}, and this Tenon reads up to {}; use a newer version of Tenon",
      version, kFormatVersion);
}

void check_same_run(const Metadata& saved, const Metadata& own) {
  std::set<std::string> keys;
  for (const auto& entry : saved) keys.insert(entry.first);
  for (const auto& entry : own) keys.insert(entry.first);
  const auto value = [](const Metadata& metadata, const std::string& key) {
    return metadata.contains(key) ? "'" + metadata.at(key) + "'" : "not set";
  };
  std::string faults;
  for (const std::string& key : keys) {
    if ((key != kPartsKey && !key.starts_with(kSettingPrefix)) || value(saved, key) == value(own, key))
      continue;
    faults += fmt::format("; {} was {}, but is {} here",
                          key == kPartsKey ? "the list of parts" : key.substr(kSettingPrefix.size()),
                          value(saved, key), value(own, key));
  }
  TENON_CHECK(faults.empty(), "the checkpoint is from another run, with different parts or settings: {}",
              faults.substr(2));
}

}  // namespace

Metadata describe_run(const std::set<std::string>& parts, const Metadata& settings) {
  Metadata metadata = {{"format", "pt"},
                       {kVersionKey, std::to_string(kFormatVersion)},
                       {kPartsKey, fmt::format("{}", fmt::join(parts, ", "))}};
  for (const auto& [key, value] : settings) metadata[std::string(kSettingPrefix) + key] = value;
  return metadata;
}

void write_checkpoint(const std::string& path, const std::map<std::string, Tensor>& by_name, Metadata run) {
  StateDict state;
  Checksum checksum(run);
  for (const auto& [name, tensor] : by_name) {
    state[name] = tensor;
    checksum.add_tensor(name, tensor);
  }
  run[kChecksumKey] = checksum.text();
  tenon::save(state, path, run);
}

void check_checkpoint(const FileContents& files, const Metadata& run) {
  check_version(files.metadata);
  std::map<std::string, const StoredTensor*> by_name;
  for (const StoredTensor& entry : files.tensors) by_name[entry.name] = &entry;
  Checksum checksum(files.metadata);
  for (const auto& [name, entry] : by_name) checksum.add_tensor(name, entry->read());
  const std::string stored = Metadata(files.metadata)[kChecksumKey];
  TENON_CHECK(stored == checksum.text(),
              "the checkpoint is damaged: its stored checksum is '{}', but its contents give '{}'", stored,
              checksum.text());
  check_same_run(files.metadata, run);
}

}  // namespace tenon::detail
