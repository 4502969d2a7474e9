// What makes a safetensors file a checkpoint: a version, a checksum, and the run's description. docs/files.md
// has the format.
#pragma once

#include <map>
#include <set>
#include <string>

#include "core/src/io/stored_tensor.h"

namespace tenon::detail {

/// The metadata of a run with those parts and settings.
Metadata describe_run(const std::set<std::string>& parts, const Metadata& settings);

void write_checkpoint(const std::string& path, const std::map<std::string, Tensor>& by_name, Metadata run);

/// Throws unless the files are an undamaged checkpoint of that run, in a version that this Tenon reads.
void check_checkpoint(const FileContents& files, const Metadata& run);

}  // namespace tenon::detail
