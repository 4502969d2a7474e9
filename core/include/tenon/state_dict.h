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
  /// Adds an undefined tensor if there is no such name.
  Tensor& operator[](std::string_view name);
  const Tensor& operator[](std::string_view name) const { return at(name); }
  bool contains(std::string_view name) const;
  /// Returns how many entries went: 0 or 1.
  size_t erase(std::string_view name);

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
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

/// Writes a safetensors file. It appears whole or not at all, and an older file survives a failure.
void save(const StateDict& state, const std::string& path);

/// Reads a safetensors file into CPU tensors with memory of their own.
StateDict load(const std::string& path);

}  // namespace tenon
