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

/// A map from names to tensors that keeps the order of insertion. A copy shares its tensors with the
/// original; clone() copies the tensors too.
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

  /// Returns the tensor with this name. Throws if there is none.
  Tensor& at(std::string_view name);
  const Tensor& at(std::string_view name) const;
  /// Returns the tensor with this name. If there is none, it inserts an undefined tensor, but the
  /// const overload throws.
  Tensor& operator[](std::string_view name);
  const Tensor& operator[](std::string_view name) const { return at(name); }
  /// Whether there is an entry with this name, even one that holds an undefined tensor.
  bool contains(std::string_view name) const;
  /// Removes the entry with this name, and returns the number of entries removed: 0 or 1.
  size_t erase(std::string_view name);

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  /// The names, in order.
  std::vector<std::string> keys() const;
  /// Returns a deep copy, whose tensors have their own memory.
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

/// The string metadata in a safetensors header.
using Metadata = std::map<std::string, std::string>;

/// Writes `state` as a safetensors file. The write is atomic: after a failure there is no partial file, and
/// an existing file at `path` is intact.
void save(const StateDict& state, const std::string& path);
void save(const StateDict& state, const std::string& path, const Metadata& metadata);
// The compiler quotes the line of a deleted function, so the trailing comments tell the user what to do.
template <class T>
  requires requires(const T& whole) { whole.state_dict(); }
void save(const T&, const std::string&) = delete;  // save its state_dict()
template <std::derived_from<Tensor> T>
void save(const T&, const std::string&) = delete;  // use save_npy, or name it: save({{"x", x}}, path)

/// Writes `model.safetensors.index.json` and its shards into `folder`, in Hugging Face's layout. A shard
/// holds at most `max_shard_bytes` of data, or a single larger tensor. Existing shards stay intact until
/// the new set is complete.
void save_sharded(const StateDict& state, const std::string& folder, int64_t max_shard_bytes,
                  const Metadata& metadata = {});

/// Loads tensors into newly allocated CPU memory. `path` is a safetensors file, a NumPy `.npz` file, a
/// file written by `torch.save`, a shard index, or a folder that holds `model.safetensors`,
/// `pytorch_model.bin` or the index of either. Nothing in a file is executed. An element type that Tenon
/// lacks is converted to a wider dtype.
StateDict load(const std::string& path);
/// Loads a single file in any of those formats from memory, such as one that is embedded in the program.
/// The tensors are copies, so `bytes` may be freed afterwards.
StateDict load_bytes(std::string_view bytes);
/// Reads only the headers, and returns a tensor on kMeta with the shape and dtype of each stored one.
StateDict load_shapes(const std::string& path);
/// Reads only the metadata in the headers. For a file written by `torch.save`, it returns the
/// strings that the file holds.
Metadata load_metadata(const std::string& path);

/// Reads a NumPy `.npy` file of either byte order. A file in Fortran order gives a tensor
/// with column-major strides.
Tensor load_npy(const std::string& path);
/// Writes a NumPy `.npy` file, always in C order. Throws for bfloat16, which NumPy lacks.
void save_npy(const Tensor& tensor, const std::string& path);

/// Writes arbitrary bytes, such as a model's configuration, to a file. The write is atomic, as in `save`.
void save_bytes(std::string_view bytes, const std::string& path);

}  // namespace tenon
