#pragma once

#include <vector>

#include "compare.h"
#include "table.h"

namespace tenon::cases {

/// Runs one case through one entry, and returns each way in which Tenon differs from the record.
std::vector<Fault> try_case(const Entry& entry, const Json& recorded);

}  // namespace tenon::cases
