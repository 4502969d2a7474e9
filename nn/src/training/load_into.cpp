// The modules translate the state twice. The first time, on kMeta, shows whether it fits, and which of them
// compute with the values, as one that stacks experts does. Those get their own part of the file in memory,
// one module after another. Everything else goes from the file to its place in small pieces.

#include "tenon/nn/load_into.h"

#include <algorithm>
#include <set>

#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"
#include "nn/src/distributed/sharding.h"
#include "nn/src/module/module_tree.h"
#include "streamed_load.h"
#include "tenon/factories.h"
#include "tenon/grad_mode.h"
#include "tenon/memory.h"

namespace tenon {
namespace nn {

using detail::StoredTensor;

StreamedLoad::StreamedLoad(Module& module, const std::vector<StoredTensor>& entries,
                           const std::string& prefix, bool strict)
    : module_(&module), translators_(translators_of(module)) {
  const NoGradGuard no_grad;
  for (const StoredTensor& entry : entries) {
    if (!entry.name.starts_with(prefix)) continue;
    const Tensor stand_in = detail::allocate(entry.sizes, entry.dtype, kMeta);
    stand_ins_[entry.name.substr(prefix.size())] = stand_in;
    entries_[stand_in.impl().storage.get()] = &entry;
  }
  translated_ = stand_ins_;
  result_ = fit_state(module, translated_, translators_, {.strict = strict, .has_values = false});
  compare_stored_copies();
}

// A piece at a time, since a tied weight is often a model's largest.
void StreamedLoad::compare_stored_copies() const {
  constexpr int64_t kPieceElements = 1 << 20;
  const StateDict targets = saved_tensors(*module_);
  for (const auto& keys : tied_keys(targets, translated_)) {
    const Tensor first = translated_.at(keys.first).flatten();
    const Tensor second = translated_.at(keys.second).flatten();
    const auto is_stored_in_order = [&](const Tensor& flat) {
      const StoredTensor* entry = entry_behind(flat);
      return entry != nullptr && flat.is_contiguous() && !entry->elements->source->is_compressed() &&
             detail::same_strides(entry->sizes, entry->strides, detail::contiguous_strides(entry->sizes));
    };
    const Dtype dtype = targets.at(keys.first).dtype();
    if (!is_stored_in_order(first) || !is_stored_in_order(second)) {
      check_tied_copies(keys, values_of(translated_.at(keys.first)), values_of(translated_.at(keys.second)),
                        dtype);
      continue;
    }
    for (int64_t done = 0; done < first.numel(); done += kPieceElements) {
      const auto piece_of = [&](const Tensor& flat) {
        const StoredTensor& entry = *entry_behind(flat);
        return entry.elements->read(entry.offset + flat.storage_offset() + done,
                                    std::min(kPieceElements, flat.numel() - done));
      };
      check_tied_copies(keys, piece_of(first), piece_of(second), dtype);
    }
  }
}

const StoredTensor* StreamedLoad::entry_behind(const Tensor& tensor) const {
  const auto found = entries_.find(tensor.defined() ? tensor.impl().storage.get() : nullptr);
  return found == entries_.end() ? nullptr : found->second;
}

Tensor StreamedLoad::values_of(const Tensor& tensor) const {
  const StoredTensor* entry = entry_behind(tensor);
  if (entry == nullptr) return tensor;
  return detail::alias(entry->read(), tensor.sizes(), tensor.strides(), tensor.storage_offset());
}

// Parameters keep their handles, for an optimizer made earlier. Tied tensors stay tied.
void StreamedLoad::give_memory(Device device) const {
  std::map<const void*, std::pair<Tensor, Tensor>> old_and_new;
  for (const auto& [name, target] : saved_tensors(*module_)) {
    if (target.is_meta() && translated_.contains(name) && !old_and_new.contains(&target.impl())) {
      old_and_new[&target.impl()] = {target, empty_like(target, device)};
    }
  }
  for (const detail::Field& field : all_tensors(*module_)) {
    const auto found = old_and_new.find(&tensor_of(field).impl());
    if (found == old_and_new.end()) continue;
    if (field.parameter) {
      field.parameter->mutable_grad().reset();
      field.parameter->set_data(found->second.second);
    } else {
      *field.buffer = found->second.second;
    }
  }
}

void StreamedLoad::move_into_module(StateDict& state, const std::string& prefix) {
  for (const auto& [name, target] : saved_tensors(*module_)) {
    if (!name.starts_with(prefix) || !state.contains(name)) continue;
    const Tensor source = detail::own_part(state.at(name), target);
    const StoredTensor* entry = entry_behind(source);
    if (const auto [first, is_new] = filled_from_.emplace(&target.impl(), name); !is_new) {
      // A copy that a module has computed could not be compared before.
      if (!entry_behind(translated_.at(name)) || !entry_behind(translated_.at(first->second)))
        check_tied_copies({first->second, name}, target, values_of(source), target.dtype());
    } else if (entry != nullptr && source.is_contiguous() && source.sizes() == IntArrayRef(entry->sizes)) {
      entry->read_into(target);
    } else {
      target.copy_(values_of(source));
    }
    state.erase(name);
  }
}

void StreamedLoad::run(Device device) {
  const NoGradGuard no_grad;
  give_memory(device);
  StateDict state = stand_ins_;
  std::optional<std::string> in_memory;  // the prefix whose values have been read
  int64_t bytes_in_memory = 0;
  int64_t most_bytes = 0;
  for (const Translator& translator : translators_) {
    if (in_memory && !translator.prefix.starts_with(*in_memory)) {
      move_into_module(state, *std::exchange(in_memory, std::nullopt));
      // The modules that are alike reuse each other's working memory, but not that of the largest.
      if (bytes_in_memory > most_bytes) empty_cache();
      most_bytes = std::max(most_bytes, std::exchange(bytes_in_memory, 0));
    }
    if (translator.computes && !in_memory) {
      in_memory = translator.prefix;
      for (auto& [name, tensor] : state) {
        if (name.starts_with(*in_memory) && tensor.defined())
          bytes_in_memory += (tensor = values_of(tensor)).nbytes();
      }
    }
    translator.module->translate_state(state, translator.prefix);
  }
  move_into_module(state, "");
  if (most_bytes > 0) empty_cache();
}

}  // namespace nn

nn::LoadResult load_into(nn::Module& module, const std::string& path, const LoadIntoOptions& options) try {
  const detail::FileContents files = detail::open_tensor_files(path);
  const auto is_wanted = [&](const detail::StoredTensor& tensor) {
    return tensor.name.starts_with(options.prefix);
  };
  TENON_CHECK(options.prefix.empty() || std::ranges::any_of(files.tensors, is_wanted),
              "no key starts with the prefix '{}'", options.prefix);
  nn::StreamedLoad load(module, files.tensors, options.prefix, options.strict);
  // Damage must show before the module changes.
  std::set<const detail::StoredElements*> verified;
  for (const detail::StoredTensor& tensor : files.tensors) {
    try {
      if (is_wanted(tensor) && verified.insert(tensor.elements.get()).second) tensor.elements->verify();
    } catch (...) {
      detail::rethrow_in(detail::message("tensor '{}'", {tensor.name}));
    }
  }
  if (options.dtype) module.to(*options.dtype);
  load.run(options.device.value_or(kCPU));
  if (options.device) nn::move_values(module, *options.device);
  return load.result();
} catch (...) {
  detail::rethrow_in("load_into: " + path);
}

}  // namespace tenon
