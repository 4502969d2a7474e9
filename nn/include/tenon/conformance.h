// A generic test for a back end. It is not part of libtenon; link tenon::conformance to use it.
#pragma once

#include <vector>

#include "tenon/check_op.h"

namespace tenon {

/// Compares `device` with the CPU on every built-in operator, forward and backward, in each floating-point
/// dtype that the device's Backend declares. Samples that name any other dtype are skipped. Returns one
/// result for each operator. The quantised operators keep their scales in bfloat16, so on a device without it
/// their results list every dtype as skipped.
std::vector<CheckOpResult> check_backend(Device device);

}  // namespace tenon
