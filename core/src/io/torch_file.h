// The two layouts of the files that torch.save writes.
#pragma once

#include "stored_tensor.h"
#include "zip_archive.h"

namespace tenon::detail {

/// Since PyTorch 1.6, a file is a zip archive with a pickle and one member for each storage.
bool is_torch_archive(const std::vector<ZipMember>& members);
FileContents read_torch_archive(const std::vector<ZipMember>& members);

/// Before that, it was five pickles and then the storages.
FileContents read_torch_stream(const std::shared_ptr<const ByteSource>& file);

}  // namespace tenon::detail
