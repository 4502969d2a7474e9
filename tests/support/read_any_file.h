#pragma once

#include <string>

namespace tenon::test {

/// Gives the bytes to each of Tenon's readers, by way of files in `folder`, and returns whether
/// one accepted them. Only a tenon::Error is caught.
bool read_any_file(const std::string& bytes, const std::string& folder);

}  // namespace tenon::test
