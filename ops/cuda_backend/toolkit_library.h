// The toolkit's large libraries are loaded on first use, so that a program starts without them.
#pragma once

#include <string>

#include "core/src/device/shared_library.h"

namespace tenon::cuda {

/// Null if it is not found. A toolkit's own folder is often not on the loader's path.
inline void* open_in_toolkit(const std::string& file) {
  return detail::SharedLibrary::try_open({file, TENON_CUDA_LIBRARY_DIR "/" + file});
}

/// The same, but it throws if the library is not found.
inline detail::SharedLibrary toolkit_library(const char* title, const std::string& file) {
  return {
      title, {file, TENON_CUDA_LIBRARY_DIR "/" + file}, "put the folder of " + file + " on LD_LIBRARY_PATH"};
}

}  // namespace tenon::cuda
