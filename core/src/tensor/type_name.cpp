#include "tenon/detail/type_name.h"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

namespace tenon::detail {

std::string demangled(const char* mangled) {
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr),
                                                    std::free);
  return name ? name.get() : mangled;
}

std::string type_name(const std::type_info& type) {
  const std::string name = demangled(type.name());
  const size_t scope = name.rfind("::", name.ends_with('>') ? name.find('<') : std::string::npos);
  return scope == std::string::npos ? name : name.substr(scope + 2);
}

}  // namespace tenon::detail
