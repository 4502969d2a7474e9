#pragma once

#include <string>
#include <typeinfo>

namespace tenon::detail {

/// Returns a class's name as written in the source, without namespaces.
std::string type_name(const std::type_info& type);

}  // namespace tenon::detail
