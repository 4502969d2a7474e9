// Libraries that only some programs need are loaded on first use, so that the others start without them.
#pragma once

#include <dlfcn.h>

#include <initializer_list>
#include <string>

#include "tenon/error.h"

namespace tenon::detail {

/// A library that stays loaded until the process ends. Making a second one for it only finds it again.
class SharedLibrary {
 public:
  /// Loads the first of `files` that can be loaded. If none can, the error ends with `advice`.
  SharedLibrary(const char* title, std::initializer_list<std::string> files, std::string_view advice,
                int scope = RTLD_LOCAL)
      : title_(title), handle_(try_open(files, scope)) {
    TENON_CHECK(handle_, "cannot load {} ({}); {}", title, dlerror(), advice);
  }

  /// Null if none of `files` can be loaded.
  static void* try_open(std::initializer_list<std::string> files, int scope = RTLD_LOCAL) {
    for (const std::string& file : files) {
      if (void* handle = dlopen(file.c_str(), RTLD_NOW | scope)) return handle;
    }
    return nullptr;
  }

  void* symbol(const char* name) const {
    void* found = dlsym(handle_, name);
    TENON_CHECK(found,
                "the {} library that was loaded lacks the symbol {}; check that its version is one that "
                "Tenon supports",
                title_, name);
    return found;
  }

 private:
  const char* title_;
  void* handle_;
};

}  // namespace tenon::detail

/// The function `name`, with the type that its header declares, from the SharedLibrary that `library()`
/// returns. Each use looks it up once.
#define TENON_LOADED(library, name)                      \
  [] {                                                   \
    static void* const symbol = library().symbol(#name); \
    return reinterpret_cast<decltype(&name)>(symbol);    \
  }()
