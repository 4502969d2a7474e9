#pragma once

#include <initializer_list>
#include <list>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenon/tensor.h"

namespace tenon {

/// Tensors by name, in the order of insertion. Copying it shares the tensors; clone() does not.
class StateDict {
 public:
  using value_type = std::pair<const std::string, Tensor>;
  using iterator = std::list<value_type>::iterator;
  using const_iterator = std::list<value_type>::const_iterator;

  StateDict();
  StateDict(std::initializer_list<value_type> entries);
  StateDict(const StateDict& other);
  StateDict(StateDict&& other) noexcept;
  StateDict& operator=(StateDict other) noexcept;
  ~StateDict();

  /// Throws if there is no such name.
  Tensor& at(std::string_view name);
  const Tensor& at(std::string_view name) const;
  /// Adds an undefined tensor if there is no such name; the const form throws instead.
  Tensor& operator[](std::string_view name);
  const Tensor& operator[](std::string_view name) const { return at(name); }
  /// Whether there is such a name, even for an undefined tensor.
  bool contains(std::string_view name) const;
  /// Returns how many entries went: 0 or 1.
  size_t erase(std::string_view name);

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  /// The names, in order.
  std::vector<std::string> keys() const;
  /// A copy with memory of its own.
  StateDict clone() const;

  iterator begin() { return entries_.begin(); }
  iterator end() { return entries_.end(); }
  const_iterator begin() const { return entries_.begin(); }
  const_iterator end() const { return entries_.end(); }

 private:
  // A list keeps references valid across insertions, as in `state["b"] = state["a"]`.
  std::list<value_type> entries_;
  std::map<std::string_view, iterator> index_;
};

/// The texts in a safetensors header.
using Metadata = std::map<std::string, std::string>;

/// Writes a safetensors file. It appears whole or not at all, and an older file survives a failure.
void save(const StateDict& state, const std::string& path);
void save(const StateDict& state, const std::string& path, const Metadata& metadata);
// The compiler shows the line of a deleted function, so these say what is wrong.
template <class T>
  requires requires(const T& whole) { whole.state_dict(); }
void save(const T&, const std::string&) = delete;  // save its state_dict()
template <std::derived_from<Tensor> T>
void save(const T&, const std::string&) = delete;  // use save_npy, or name it: save({{"x", x}}, path)

/// Writes `model.safetensors.index.json` and its shards into `folder`, as Hugging Face lays them out. A shard
/// holds at most `max_shard_bytes` of data, or one tensor. An older set stays whole until the new one is.
void save_sharded(const StateDict& state, const std::string& folder, int64_t max_shard_bytes,
                  const Metadata& metadata = {});

/// Reads CPU tensors with memory of their own. `path` is a safetensors file, NumPy's `.npz`, a file of
/// `torch.save`, an index of shards, or a folder with `model.safetensors`, `pytorch_model.bin` or an index of
/// either. Nothing in a file is executed. An element type that Tenon lacks is widened.
StateDict load(const std::string& path);
/// Reads the headers alone. For a file of `torch.save`, it gives the strings that the file holds.
Metadata load_metadata(const std::string& path);

/// NumPy's `.npy`. Either byte order is read, and a file in Fortran order gives a tensor with those strides.
Tensor load_npy(const std::string& path);
/// Always in C order. Throws for bfloat16, which NumPy lacks.
void save_npy(const Tensor& tensor, const std::string& path);

/// Writes any other file, such as a model's configuration, as safely as `save` does.
void save_bytes(std::string_view bytes, const std::string& path);

}  // namespace tenon
