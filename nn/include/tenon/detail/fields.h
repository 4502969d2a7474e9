// How TENON_FIELDS finds a module's members.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tenon/array_ref.h"
#include "tenon/nn/parameter.h"

namespace tenon::detail {

/// A member of a module, or an element of one that is a list. Exactly one pointer is set. A tensor may be
/// undefined.
struct Field {
  std::string name = {};
  nn::Parameter* parameter = nullptr;
  nn::Buffer* buffer = nullptr;
  nn::Module* module = nullptr;
  /// PyTorch holds lists in sub-modules, which places their tensors after the module's own.
  bool in_list = false;
};
using Fields = std::vector<Field>;
using FieldLister = void (*)(nn::Module&, Fields&);

template <class T>
void add_field(Fields& fields, const std::string& name, T& member, bool in_list) {
  if constexpr (std::is_same_v<T, nn::Parameter>) {
    fields.push_back({.name = name, .parameter = &member, .in_list = in_list});
  } else if constexpr (std::is_same_v<T, nn::Buffer>) {
    fields.push_back({.name = name, .buffer = &member, .in_list = in_list});
  } else if constexpr (std::is_base_of_v<nn::Module, T>) {
    fields.push_back({.name = name, .module = &member});
  } else if constexpr (requires { member.has_value(); }) {
    if (member.has_value()) add_field(fields, name, *member, in_list);
  } else if constexpr (requires { member.begin(); }) {
    size_t index = 0;
    for (auto& element : member) add_field(fields, name + "." + std::to_string(index++), element, true);
  } else {
    static_assert(
        sizeof(T) == 0,
        "a field is a module, an nn::Parameter, an nn::Buffer, or a std::vector or std::optional of these");
  }
}

/// Takes the first name off a list such as "conv, norm".
std::string take_field_name(std::string_view& names);

template <class... Members>
void add_fields(Fields& fields, [[maybe_unused]] std::string_view names, Members&... members) {
  (add_field(fields, take_field_name(names), members, false), ...);
}

/// The member that TENON_FIELDS adds. It enters its class's lister in the Module base, on construction and
/// again after a move; so every class of a hierarchy contributes, though none names its base.
class FieldRegistration {
 public:
  template <class Owner, class List>
  FieldRegistration(Owner* owner, List /*stateless*/)
      : FieldRegistration(
            *owner, [](nn::Module& module, Fields& fields) { List{}(static_cast<Owner&>(module), fields); }) {
    owner_offset_ = reinterpret_cast<char*>(owner) - reinterpret_cast<char*>(this);
    owner_bytes_ = sizeof(Owner);
  }
  FieldRegistration(nn::Module& module, FieldLister lister);
  FieldRegistration(FieldRegistration&& other) noexcept;
  FieldRegistration& operator=(FieldRegistration&& /*other*/) noexcept { return *this; }
  ~FieldRegistration();

  /// The fields of every class of `module`, those of bases first.
  static Fields fields_of(nn::Module& module);
  /// The memory of the most derived of its classes that has TENON_FIELDS; empty if there is none.
  static ArrayRef<char> known_bytes_of(const nn::Module& module);

 private:
  nn::Module& module() noexcept;
  void enter() noexcept;

  FieldLister lister_;
  ptrdiff_t module_offset_;     // in bytes, from this member to the Module base
  ptrdiff_t owner_offset_ = 0;  // and to the class that holds it
  size_t owner_bytes_ = 0;
  const FieldRegistration* of_base_ = nullptr;
};

}  // namespace tenon::detail
