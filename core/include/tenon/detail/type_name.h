#pragma once

#include <string>
#include <typeinfo>

namespace tenon::detail {

/// Any type's full name.
std::string demangled(const std::type_info& type);
/// A class's name as its author wrote it, without namespaces.
std::string type_name(const std::type_info& type);

}  // namespace tenon::detail
