// The generic test of a back end. It is not part of libtenon: link tenon::conformance.
#pragma once

#include <vector>

#include "tenon/check_op.h"

namespace tenon {

/// Runs every built-in operator, forward and backward, on the device and on the CPU, in each floating-point
/// dtype that the device's Backend declares. Samples that name another dtype are left out. One result an
/// operator.
std::vector<CheckOpResult> check_backend(Device device);

}  // namespace tenon
