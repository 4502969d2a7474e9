#include "tenon/detail/type_name.h"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

namespace tenon::detail {

std::string type_name(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  const std::string name = demangled ? demangled.get() : type.name();
  const size_t scope = name.rfind("::", name.ends_with('>') ? name.find('<') : std::string::npos);
  return scope == std::string::npos ? name : name.substr(scope + 2);
}

}  // namespace tenon::detail
