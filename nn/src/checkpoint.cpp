// Gathering the parts of a run into a checkpoint, and giving them back.

#include "tenon/checkpoint.h"

#include <algorithm>
#include <set>

#include "checkpoint_format.h"
#include "distributed/sharding.h"
#include "philox.h"
#include "saved_state.h"
#include "streamed_load.h"
#include "tenon/distributed/data_parallel.h"
#include "tenon/ops.h"

namespace tenon {
namespace {

using detail::TensorFiles;

constexpr const char* kRandomPart = "random";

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
    return describe_run(names, settings);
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
    on_first_rank(group, [&] { write_checkpoint(path, by_name, metadata); });
  }

  // Modules are the large parts. They are checked first and filled last, so that they need no copy to go back
  // to.
  static void load(const std::string& path, const RunParts& parts, const Metadata& settings) {
    const TensorFiles files(path);
    check_checkpoint(files, describe(parts, settings));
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
