#pragma once

#include <filesystem>
#include <string>

namespace tenon::data {

/// With its dot, in lower case.
inline std::string extension_of(const std::filesystem::path& path) {
  std::string extension = path.extension();
  for (char& c : extension) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return extension;
}

}  // namespace tenon::data
