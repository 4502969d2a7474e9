#pragma once

#include <tenon/tenon.h>

namespace tenon::test {

/// A device with kernels for the primitives alone. Its handles point at pages that fault when read, so any
/// code above the kernels that looked at its memory would crash.
Device sealed_device();

/// How many kernels have run on it.
int64_t sealed_kernel_calls();

}  // namespace tenon::test
