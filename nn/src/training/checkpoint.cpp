// Gathering the parts of a run into a checkpoint, and giving them back.

#include "tenon/checkpoint.h"

#include <algorithm>
#include <set>

#include "checkpoint_extras.h"
#include "checkpoint_format.h"
#include "nn/src/distributed/rank_differences.h"
#include "nn/src/distributed/rank_generators.h"
#include "nn/src/distributed/sharding.h"
#include "nn/src/module/module_tree.h"
#include "saved_state.h"
#include "streamed_load.h"
#include "tenon/distributed/data_parallel.h"
#include "tenon/ops.h"

namespace tenon {
namespace {

using detail::StoredTensor;

constexpr const char* kRandomPart = "random";

// The part's entries whose keys begin with `start`.
StateDict read_part(const std::vector<StoredTensor>& entries, const std::string& part,
                    const char* start = "") {
  const std::string prefix = part + "." + start;
  StateDict state;
  for (const StoredTensor& entry : entries) {
    if (entry.name.starts_with(prefix)) state[entry.name.substr(part.size() + 1)] = entry.read();
  }
  return state;
}

Tensor only_value(StateDict state, IntArrayRef sizes) {
  Tensor value = detail::take_tensor(state, "value", sizes);
  detail::check_all_read(state);
  return value;
}

// Each rank gets its own generator back. A rank that is new gets a fresh one, unless the program keeps all
// ranks' alike.
struct GeneratorOfRanks {
  GeneratorOfRanks(const Generator& generator, const distributed::Group& group)
      : generator(generator), rank(group.rank()), of_ranks(group.all_gather(generator.get_state())) {}

  static bool differ(const Tensor& states) { return !(states == states[0]).all().item<bool>(); }

  StateDict state_dict() const {
    StateDict state = {{"value", of_ranks[0]}};
    if (of_ranks.size(0) > 1) state["ranks"] = of_ranks;
    return state;
  }

  void load_state_dict(StateDict state) {
    const Tensor saved = state["ranks"];
    state.erase("ranks");
    Generator loaded;
    loaded.set_state(only_value(state, of_ranks[0].sizes()));
    if (saved.defined() && rank < saved.size(0)) {
      loaded.set_state(saved[rank]);
    } else if (rank > 0 && (differ(of_ranks) || (saved.defined() && differ(saved)))) {
      detail::reseed_for_rank(loaded, rank);
    }
    generator.set_state(loaded.get_state());
  }

  Generator generator;
  int rank;
  Tensor of_ranks;
};

// A failure of `body` on one rank becomes one on all.
void fail_together(const distributed::Group& group, const char* task, const std::function<void()>& body) {
  std::exception_ptr failure;
  try {
    body();
  } catch (...) {
    failure = std::current_exception();
  }
  const Tensor first_failed = tensor(failure ? group.rank() : group.size());
  group.all_reduce(first_failed, distributed::ReduceOp::Min);
  if (failure) std::rethrow_exception(failure);
  TENON_CHECK(first_failed.item<int>() == group.size(),
              "rank {} could not {}; that rank's own error gives the cause", first_failed.item<int>(), task);
}

}  // namespace

struct detail::CheckpointAccess {
  static Metadata describe(const RunParts& parts, const Metadata& settings) {
    std::set<std::string> names;
    for (const RunPart& part : parts) {
      TENON_CHECK(!part.name_.empty() && part.name_.find('.') == std::string::npos,
                  "each part of a checkpoint needs a non-empty name without dots, got '{}'", part.name_);
      TENON_CHECK(names.insert(part.name_).second, "two parts are named '{}'", part.name_);
    }
    return describe_run(names, settings);
  }

  // Adds the default generator, and has every generator take the ranks into account.
  static RunParts for_ranks(RunParts parts, const distributed::Group& group) {
    Generator random = default_generator();
    parts.emplace_back(kRandomPart, random);
    for (RunPart& part : parts) {
      if (!part.generator_) continue;
      const auto generator =
          std::make_shared<GeneratorOfRanks>(*std::exchange(part.generator_, nullptr), group);
      part.get_ = [generator] { return generator->state_dict(); };
      part.set_ = [generator](const StateDict& state) { generator->load_state_dict(state); };
    }
    return parts;
  }

  // A checkpoint without any module is not meant to hold the parameters.
  static StateDict extras_of_run(const RunParts& parts, const StateDict& others) {
    SavedStorages saved;
    for (const auto& entry : others) saved.insert(entry.second.impl().storage.get());
    bool has_module = false;
    for (const RunPart& part : parts) {
      if (!part.module_) continue;
      has_module = true;
      for (const Tensor& parameter : part.module_->parameters()) saved.insert(parameter.impl().storage.get());
    }
    StateDict all;
    for (const RunPart& part : parts) {
      const StateDict extras = part.module_      ? extras_of(*part.module_)
                               : part.optimizer_ ? extras_of(*part.optimizer_, has_module ? &saved : nullptr)
                                                 : StateDict();
      for (const auto& [key, tensor] : extras) all[part.name_ + "." + key] = tensor;
    }
    return all;
  }

  static void save(const std::string& path, const RunParts& parts, const Metadata& settings,
                   const distributed::Group& group) {
    const Metadata metadata = describe(parts, settings);
    std::map<std::string, Tensor> by_name;
    StateDict own;  // all that this rank holds whole
    std::vector<const RunPart*> spread;
    fail_together(group, "give its state", [&] {
      for (const RunPart& part : parts) {
        StateDict state = part.module_ ? part.module_->state_dict() : part.get_();
        if ((part.module_ || part.optimizer_) && erase_parts(state)) {
          TENON_CHECK(group.size() > 1,
                      "other ranks hold experts or shards of part '{}', so all must call this function "
                      "together, and pass their process group",
                      part.name_);
          spread.push_back(&part);
        }
        for (const auto& [key, tensor] : state) {
          const std::string name = part.name_ + "." + key;
          TENON_CHECK(tensor.defined(), "tensor '{}' is undefined", name);
          by_name[name] = own[name] = tensor;
        }
      }
      for (const auto& [name, tensor] : extras_of_run(parts, own)) by_name[name] = own[name] = tensor;
    });
    for (const RunPart* part : spread) {
      const StateDict whole = part->module_ ? distributed::full_state_dict(*part->module_)
                                            : distributed::full_state_dict(*part->optimizer_);
      for (const auto& [key, tensor] : whole) by_name[part->name_ + "." + key] = tensor;
    }
    for (const auto& [name, tensor] : gather_differences(own, group)) by_name[name] = tensor;
    fail_together(group, "write the file", [&] {
      if (group.rank() == 0) write_checkpoint(path, by_name, metadata);
    });
  }

  static void for_each_part(const RunParts& parts, const std::function<void(const RunPart&)>& visit) {
    for (const RunPart& part : parts) {
      try {
        visit(part);
      } catch (...) {
        rethrow_in(message("part '{}'", {part.name_}));
      }
    }
  }

  // Modules are the large parts. They are checked first and filled last, so that they need no copy to go back
  // to.
  static void load(const std::string& path, const RunParts& parts, const Metadata& settings,
                   const distributed::Group& group) {
    std::vector<StoredTensor> entries;
    std::vector<nn::StreamedLoad> modules;
    std::vector<std::function<void()>> extras;
    std::vector<std::function<void()>> undos;
    const auto check_extras = [&](const RunPart& part) {
      if (!part.module_ && !part.optimizer_) return;
      // The keys of extras begin with a dot.
      StateDict found = read_part(entries, part.name_, ".");
      std::erase_if(entries,
                    [&](const StoredTensor& entry) { return entry.name.starts_with(part.name_ + ".."); });
      extras.push_back(part.module_ ? loader_of_extras(*part.module_, std::move(found))
                                    : loader_of_extras(*part.optimizer_, std::move(found)));
    };
    const auto check_module = [&](const RunPart& part) {
      if (!part.module_) return;
      // An optimizer makes its state on its parameters' device, and is loaded before them.
      TENON_CHECK(std::ranges::none_of(part.module_->parameters(), &Tensor::is_meta),
                  "it is on meta, where a module's parameters hold no values; build the module on the device "
                  "where it will train");
      modules.emplace_back(*part.module_, entries, part.name_ + ".", /*strict*/ true);
    };
    const auto replace_other = [&](const RunPart& part) {
      if (part.module_) return;
      std::function<void()> undo =
          part.make_undo_ ? part.make_undo_() : [&part, before = part.get_().clone()] { part.set_(before); };
      part.set_(read_part(entries, part.name_));
      undos.push_back(std::move(undo));
    };
    try {
      fail_together(group, "load it", [&] {
        const FileContents files = open_tensor_files(path);
        check_checkpoint(files, describe(parts, settings));
        entries = entries_of_rank(files, group.rank());
        for_each_part(parts, check_extras);
        for_each_part(parts, check_module);
        for_each_part(parts, replace_other);
      });
    } catch (...) {
      for (; !undos.empty(); undos.pop_back()) undos.back()();
      throw;
    }
    for (nn::StreamedLoad& module : modules) module.run(kCPU);
    for (const std::function<void()>& load_extras : extras) load_extras();
    for (const RunPart& part : parts) {
      if (part.module_) ModuleAccess::has_buffers_of_rank(*part.module_) = group.size() > 1;
    }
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

RunPart::RunPart(std::string name, Generator& generator) : name_(std::move(name)), generator_(&generator) {}

void save_checkpoint(const std::string& path, const RunParts& parts, const Metadata& settings,
                     const distributed::Group& group) try {
  using Access = detail::CheckpointAccess;
  Access::save(path, Access::for_ranks(parts, group), settings, group);
} catch (...) {
  detail::rethrow_in("save_checkpoint");
}

void load_checkpoint(const std::string& path, const RunParts& parts, const Metadata& settings,
                     const distributed::Group& group) try {
  using Access = detail::CheckpointAccess;
  Access::load(path, Access::for_ranks(parts, group), settings, group);
} catch (...) {
  detail::rethrow_in("load_checkpoint: " + path);
}

}  // namespace tenon
