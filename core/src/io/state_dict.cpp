#include "tenon/state_dict.h"

#include "core/src/tensor/raw_tensor.h"

namespace tenon {

StateDict::StateDict() = default;
StateDict::StateDict(StateDict&& other) noexcept = default;
StateDict::~StateDict() = default;

StateDict::StateDict(std::initializer_list<value_type> entries) {
  for (const auto& [name, tensor] : entries) (*this)[name] = tensor;
}

StateDict::StateDict(const StateDict& other) {
  for (const auto& [name, tensor] : other) (*this)[name] = tensor;
}

StateDict& StateDict::operator=(StateDict other) noexcept {
  entries_.swap(other.entries_);
  index_.swap(other.index_);
  return *this;
}

const Tensor& StateDict::at(std::string_view name) const {
  const auto found = index_.find(name);
  TENON_CHECK(found != index_.end(), "StateDict: none of the {} tensors is named '{}'", size(), name);
  return found->second->second;
}

Tensor& StateDict::at(std::string_view name) { return const_cast<Tensor&>(std::as_const(*this).at(name)); }

Tensor& StateDict::operator[](std::string_view name) {
  if (!contains(name)) {
    const auto entry = entries_.emplace(entries_.end(), name, Tensor());
    index_.emplace(entry->first, entry);
  }
  return at(name);
}

bool StateDict::contains(std::string_view name) const { return index_.contains(name); }

size_t StateDict::erase(std::string_view name) {
  const auto removed = index_.extract(name);
  if (!removed) return 0;
  entries_.erase(removed.mapped());
  return 1;
}

std::vector<std::string> StateDict::keys() const {
  std::vector<std::string> names;
  names.reserve(size());
  for (const auto& entry : entries_) names.push_back(entry.first);
  return names;
}

StateDict StateDict::clone() const {
  StateDict copy;
  for (const auto& [name, tensor] : entries_) {
    copy[name] = tensor.defined() ? detail::copy_of(tensor) : tensor;
  }
  return copy;
}

}  // namespace tenon
