// A checkpoint holds rank 0's entries, and for each other rank only what is different there.
#pragma once

#include "core/src/io/stored_tensor.h"
#include "tenon/distributed/group.h"

namespace tenon::detail {

/// All ranks give their entries. Rank 0 gets those to add to its own in the file, and the others get none.
StateDict gather_differences(const StateDict& own, const distributed::Group& group);

/// The entries that a rank had, under their plain names. A rank that was not there gets rank 0's.
std::vector<StoredTensor> entries_of_rank(const FileContents& files, int rank);

}  // namespace tenon::detail
