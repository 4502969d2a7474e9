#pragma once

#include <string>
#include <typeinfo>

namespace tenon::detail {

/// Returns the name of a type or a function as it would be written in C++.
std::string demangled(const char* mangled);
/// Returns a class's name as written in the source, without namespaces.
std::string type_name(const std::type_info& type);

}  // namespace tenon::detail
