#pragma once

#include <string>
#include <typeinfo>

namespace tenon::detail {

/// Returns any type's full name, as it would be written in C++.
std::string demangled(const std::type_info& type);
/// Returns a class's name as written in the source, without namespaces.
std::string type_name(const std::type_info& type);

}  // namespace tenon::detail
