#pragma once

#include <string>
#include <typeinfo>

namespace tenon::detail {

/// A class's name as its author wrote it, without namespaces.
std::string type_name(const std::type_info& type);

}  // namespace tenon::detail
