// The toolkit's large libraries are loaded on first use, so that a program starts without them.
#pragma once

#include <dlfcn.h>

#include <string>

#include "tenon/error.h"

namespace tenon::cuda {

/// Null if it is not found. A toolkit's own folder is often not on the loader's path.
inline void* open_in_toolkit(const std::string& file) {
  for (const std::string& path : {file, TENON_CUDA_LIBRARY_DIR "/" + file}) {
    if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
  }
  return nullptr;
}

/// Stays loaded until the process ends.
class ToolkitLibrary {
 public:
  ToolkitLibrary(const char* title, const std::string& file) : title_(title), handle_(open_in_toolkit(file)) {
    TENON_CHECK(handle_, "cannot load {} ({}); put the folder of {} on LD_LIBRARY_PATH", title, dlerror(),
                file);
  }

  void* function(const char* name) const {
    void* found = dlsym(handle_, name);
    TENON_CHECK(found, "this {} has no {}", title_, name);
    return found;
  }

 private:
  const char* title_;
  void* handle_;
};

}  // namespace tenon::cuda
