#pragma once

#include <memory>
#include <string>
#include <vector>

#include "byte_source.h"

namespace tenon::detail {

struct ZipMember {
  std::string name;
  std::shared_ptr<const ByteSource> bytes;
};

/// Whether a file that starts with these bytes is a zip archive.
inline bool is_zip(std::string_view start) {
  return start.starts_with("PK\3\4") || start.starts_with("PK\5\6");
}

/// The files in an archive, in its order. They are stored or deflated, and are read only when asked.
std::vector<ZipMember> zip_members(const std::shared_ptr<const ByteSource>& archive);

}  // namespace tenon::detail
