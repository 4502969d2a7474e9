// How TENON_FIELDS finds a module's members.
#pragma once

#include <cstddef>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tenon/error.h"
#include "tenon/nn/parameter.h"

namespace tenon::nn {
class Module;
}

namespace tenon::detail {

/// A member of a module, or one element of a member that is a container. Exactly one of the three pointers is
/// set. The parameter or buffer that it points to may be undefined.
struct Field {
  std::string name = {};
  nn::Parameter* parameter = nullptr;
  nn::Buffer* buffer = nullptr;
  nn::Module* module = nullptr;
  /// Whether the field is a container's element. PyTorch keeps lists in sub-modules, so their tensors are
  /// ordered after the module's own.
  bool in_list = false;
  /// Whether TENON_LEAVE_OUT names the field, which excludes it from the module.
  bool left_out = false;
};
using Fields = std::vector<Field>;
using FieldLister = void (*)(nn::Module&, Fields&);

template <class T>
void add_field(Fields& fields, const std::string& name, T& member, bool in_list) {
  if constexpr (std::is_const_v<T>) {
    add_field(fields, name, const_cast<std::remove_const_t<T>&>(member), in_list);
  } else if constexpr (std::is_same_v<T, nn::Parameter>) {
    fields.push_back({.name = name, .parameter = &member, .in_list = in_list});
  } else if constexpr (std::is_same_v<T, nn::Buffer>) {
    fields.push_back({.name = name, .buffer = &member, .in_list = in_list});
  } else if constexpr (std::is_base_of_v<nn::Module, T>) {
    fields.push_back({.name = name, .module = &member});
  } else if constexpr (requires { typename T::mapped_type; }) {
    for (auto& [key, element] : member) add_field(fields, message("{}.{}", {name, key}), element, true);
  } else if constexpr (requires { std::begin(member); }) {
    size_t index = 0;
    for (auto& element : member) add_field(fields, name + "." + std::to_string(index++), element, true);
  } else if constexpr (requires { *member; }) {
    if (member) add_field(fields, name, *member, in_list);
  } else {
    static_assert(sizeof(T) == 0,
                  "a field is a module, an nn::Parameter, an nn::Buffer, or a container, std::optional or "
                  "pointer that holds these");
  }
}

/// Removes and returns the first name of a list such as "conv, norm".
std::string take_field_name(std::string_view& names);

template <class... Members>
void add_fields(Fields& fields, [[maybe_unused]] std::string_view names, Members&... members) {
  (add_field(fields, take_field_name(names), members, false), ...);
}

/// The member that TENON_FIELDS adds. It registers its class's FieldLister with the Module base on
/// construction, and again after a move. This way every class in a hierarchy contributes its fields without
/// naming its base class.
class FieldRegistration {
 public:
  template <class Owner, class List>
  FieldRegistration(Owner* owner, List /*stateless*/, bool leaves_out)
      : FieldRegistration(
            *owner, [](nn::Module& module, Fields& fields) { List{}(static_cast<Owner&>(module), fields); }) {
    leaves_out_ = leaves_out;
  }
  FieldRegistration(nn::Module& module, FieldLister lister);
  FieldRegistration(FieldRegistration&& other) noexcept;
  FieldRegistration& operator=(FieldRegistration&& /*other*/) noexcept { return *this; }
  ~FieldRegistration();

  /// Returns the fields of every class in `module`'s hierarchy, base classes first. The fields that
  /// TENON_LEAVE_OUT names are included.
  static Fields fields_of(nn::Module& module);

 private:
  nn::Module& module() noexcept;

  FieldLister lister_;
  ptrdiff_t module_offset_;  // in bytes, from this member to the Module base
  bool leaves_out_ = false;
  const FieldRegistration* of_base_;
};

/// A virtual base is laid out after all the members of the most derived class. The address of this base
/// therefore shows where a module ends, even if the module's class has no TENON_FIELDS.
struct ModuleEnd {
  char tenon_last_byte = 0;
};

}  // namespace tenon::detail
