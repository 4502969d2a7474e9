#include "tenon/detail/fields.h"

#include <algorithm>
#include <utility>

#include "tenon/nn/module.h"

namespace tenon::detail {

std::string take_field_name(std::string_view& names) {
  std::string_view name = names.substr(0, names.find(','));
  names.remove_prefix(std::min(name.size() + 1, names.size()));
  name = name.substr(0, name.find_last_not_of(' ') + 1);
  // A member of a dependent base is listed as `this->member`.
  return std::string(name.substr(name.find_last_of(" >") + 1));
}

FieldRegistration::FieldRegistration(nn::Module& module, FieldLister lister)
    : lister_(lister),
      module_offset_(reinterpret_cast<char*>(&module) - reinterpret_cast<char*>(this)),
      of_base_(std::exchange(module.most_derived_fields_, this)) {}

FieldRegistration::FieldRegistration(FieldRegistration&& other) noexcept
    : lister_(other.lister_),
      module_offset_(other.module_offset_),
      leaves_out_(other.leaves_out_),
      of_base_(std::exchange(module().most_derived_fields_, this)) {}

// A base's destructor may still list the fields, and must not meet those of this class.
FieldRegistration::~FieldRegistration() { module().most_derived_fields_ = of_base_; }

nn::Module& FieldRegistration::module() noexcept {
  return *reinterpret_cast<nn::Module*>(reinterpret_cast<char*>(this) + module_offset_);
}

Fields FieldRegistration::fields_of(nn::Module& module) {
  Fields all;
  for (const FieldRegistration* level = module.most_derived_fields_; level != nullptr;
       level = level->of_base_) {
    Fields own;
    level->lister_(module, own);
    for (Field& field : own) field.left_out = level->leaves_out_;
    all.insert(all.begin(), own.begin(), own.end());
  }
  return all;
}

}  // namespace tenon::detail
