// docs/files.md has the format.

#include "tenon/checkpoint.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "distributed/sharding.h"
#include "philox.h"
#include "raw_tensor.h"
#include "saved_state.h"
#include "streamed_load.h"
#include "tenon/distributed/data_parallel.h"
#include "tenon/ops.h"

namespace tenon {
namespace {

using detail::TensorFiles;

constexpr int kFormatVersion = 1;
constexpr const char* kVersionKey = "tenon.checkpoint.version";
constexpr const char* kChecksumKey = "tenon.checkpoint.crc32";
constexpr const char* kPartsKey = "tenon.checkpoint.parts";
constexpr std::string_view kSettingPrefix = "setting.";
constexpr const char* kRandomPart = "random";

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
    const Tensor values = detail::contiguous_on_host(tensor, tensor.dtype());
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
              "it holds tensors, but is not a checkpoint; use load or load_into");
  const std::string& text = metadata.at(kVersionKey);
  int64_t version = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), version).ptr;
  TENON_CHECK(version >= 1 && end == text.data() + text.size(), "it is damaged: its format version is '{}'",
              text);
  TENON_CHECK(version <= kFormatVersion,
              "it has format version {}, and this Tenon reads up to {}; use a newer one", version,
              kFormatVersion);
}

void verify(const TensorFiles& files) {
  check_version(files.metadata());
  std::map<std::string, const TensorFiles::Entry*> by_name;
  for (const TensorFiles::Entry& entry : files.entries()) by_name[entry.name] = &entry;
  Checksum checksum(files.metadata());
  for (const auto& [name, entry] : by_name) checksum.add_tensor(name, TensorFiles::read(*entry));
  const std::string stored = Metadata(files.metadata())[kChecksumKey];
  TENON_CHECK(stored == checksum.text(), "it is damaged: its checksum is '{}', but its contents give '{}'",
              stored, checksum.text());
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
  TENON_CHECK(faults.empty(), "it is the checkpoint of another run: {}", faults.substr(2));
}

StateDict read_part(const TensorFiles& files, const std::string& prefix) {
  StateDict state;
  for (const TensorFiles::Entry& entry : files.entries()) {
    if (entry.name.starts_with(prefix)) state[entry.name.substr(prefix.size())] = TensorFiles::read(entry);
  }
  return state;
}

Tensor only_value(StateDict state, IntArrayRef sizes) {
  Tensor value = detail::take_tensor(state, "value", sizes);
  detail::check_all_read(state);
  return value;
}

// The default generator. If the ranks' differ, each gets its own back. A rank that is new gets a fresh one,
// unless the program keeps all ranks' alike.
struct RandomPart {
  explicit RandomPart(const distributed::Group& group)
      : rank(group.rank()), of_ranks(group.all_gather(get_rng_state())) {}

  bool ranks_differ() const { return !(of_ranks == of_ranks[0]).all().item<bool>(); }

  StateDict state_dict() const {
    StateDict state = {{"value", of_ranks[0]}};
    if (ranks_differ()) state["ranks"] = of_ranks;
    return state;
  }

  void load_state_dict(StateDict state) const {
    const Tensor saved = state["ranks"];
    state.erase("ranks");
    Generator generator;
    generator.set_state(only_value(state, of_ranks[0].sizes()));
    if (saved.defined() && rank < saved.size(0)) {
      generator.set_state(saved[rank]);
    } else if (rank > 0 && (saved.defined() || ranks_differ())) {
      generator.set_current_seed(detail::random_bits(generator.reserve(0), rank));
    }
    set_rng_state(generator.get_state());
  }

  int rank;
  Tensor of_ranks;
};

// A failure on one rank becomes one on all.
void on_first_rank(const distributed::Group& group, const std::function<void()>& body) {
  std::exception_ptr failure;
  try {
    if (group.rank() == 0) body();
  } catch (...) {
    failure = std::current_exception();
  }
  bool failed = failure != nullptr;
  group.broadcast(from_blob(&failed, {}, kBool));
  if (failure) std::rethrow_exception(failure);
  TENON_CHECK(!failed, "rank 0 could not write the file");
}

}  // namespace

struct detail::CheckpointAccess {
  static Metadata describe(const RunParts& parts, const Metadata& settings) {
    std::set<std::string> names;
    for (const RunPart& part : parts) {
      TENON_CHECK(!part.name_.empty() && part.name_.find('.') == std::string::npos,
                  "a part needs a name without dots, got '{}'", part.name_);
      TENON_CHECK(names.insert(part.name_).second, "two parts are named '{}'", part.name_);
    }
    Metadata metadata = {{"format", "pt"},
                         {kVersionKey, std::to_string(kFormatVersion)},
                         {kPartsKey, fmt::format("{}", fmt::join(names, ", "))}};
    for (const auto& [key, value] : settings) metadata[std::string(kSettingPrefix) + key] = value;
    return metadata;
  }

  static StateDict whole_state(const RunPart& part, const distributed::Group& group) {
    if (!part.module_ && !part.optimizer_) return part.get_();
    const std::vector<Tensor> parameters =
        part.module_ ? part.module_->parameters() : part.optimizer_->parameters();
    TENON_CHECK(group.size() > 1 || shardings_of(parameters).empty(),
                "other ranks hold experts of part '{}', so all must call this, with their group", part.name_);
    return part.module_ ? distributed::full_state_dict(*part.module_)
                        : distributed::full_state_dict(*part.optimizer_);
  }

  static void save(const std::string& path, const RunParts& parts, const Metadata& settings,
                   const distributed::Group& group) {
    const Metadata metadata = describe(parts, settings);
    std::map<std::string, Tensor> by_name;
    for (const RunPart& part : parts) {
      for (const auto& [key, tensor] : whole_state(part, group)) by_name[part.name_ + "." + key] = tensor;
    }
    on_first_rank(group, [&] { write(path, by_name, metadata); });
  }

  static void write(const std::string& path, const std::map<std::string, Tensor>& by_name,
                    Metadata metadata) {
    StateDict state;
    Checksum checksum(metadata);
    for (const auto& [name, tensor] : by_name) {
      TENON_CHECK(tensor.defined(), "tensor '{}' is undefined", name);
      state[name] = tensor;
      checksum.add_tensor(name, tensor);
    }
    metadata[kChecksumKey] = checksum.text();
    tenon::save(state, path, metadata);
  }

  // Modules are the large parts. They are checked first and filled last, so that they need no copy to go back
  // to.
  static void load(const std::string& path, const RunParts& parts, const Metadata& settings) {
    const TensorFiles files(path);
    verify(files);
    check_same_run(files.metadata(), describe(parts, settings));
    std::vector<nn::StreamedLoad> modules;
    std::vector<std::pair<const RunPart*, StateDict>> replaced;
    const RunPart* current = nullptr;
    try {
      for (const RunPart& part : parts) {
        current = &part;
        if (!part.module_) continue;
        // An optimizer makes its state on its parameters' device, and is loaded before them.
        TENON_CHECK(std::ranges::none_of(part.module_->parameters(), &Tensor::is_meta),
                    "it is on meta; build it on the device where it will train");
        modules.emplace_back(*part.module_, files, part.name_ + ".", /*strict*/ true);
      }
      for (const RunPart& part : parts) {
        current = &part;
        if (part.module_) continue;
        StateDict before = part.get_().clone();
        part.set_(read_part(files, part.name_ + "."));
        replaced.emplace_back(&part, std::move(before));
      }
    } catch (...) {
      for (; !replaced.empty(); replaced.pop_back()) replaced.back().first->set_(replaced.back().second);
      rethrow_in(message("part '{}'", {current->name_}));
    }
    for (nn::StreamedLoad& module : modules) module.run(kCPU);
  }
};

RunPart::RunPart(std::string name, nn::Module& module) : name_(std::move(name)), module_(&module) {}

RunPart::RunPart(std::string name, int64_t& number)
    : name_(std::move(name)),
      get_([&number] { return StateDict{{"value", tensor(number)}}; }),
      set_([&number](const StateDict& state) { number = only_value(state, {}).item<int64_t>(); }) {}

RunPart::RunPart(std::string name, double& number)
    : name_(std::move(name)),
      get_([&number] { return StateDict{{"value", tensor(number, kFloat64)}}; }),
      set_([&number](const StateDict& state) { number = only_value(state, {}).item<double>(); }) {}

RunPart::RunPart(std::string name, Generator& generator)
    : name_(std::move(name)),
      get_([&generator] { return StateDict{{"value", generator.get_state()}}; }),
      set_([&generator](const StateDict& state) {
        generator.set_state(only_value(state, generator.get_state().sizes()));
      }) {}

void save_checkpoint(const std::string& path, const RunParts& parts, const Metadata& settings,
                     const distributed::Group& group) try {
  RandomPart random(group);
  RunParts all = parts;
  all.emplace_back(kRandomPart, random);
  detail::CheckpointAccess::save(path, all, settings, group);
} catch (...) {
  detail::rethrow_in("save_checkpoint");
}

void load_checkpoint(const std::string& path, const RunParts& parts, const Metadata& settings,
                     const distributed::Group& group) try {
  RandomPart random(group);
  RunParts all = parts;
  all.emplace_back(kRandomPart, random);
  detail::CheckpointAccess::load(path, all, settings);
} catch (...) {
  detail::rethrow_in("load_checkpoint: " + path);
}

}  // namespace tenon
