#pragma once

#include <tenon/device.h>

namespace opencl {

/// Adds the device type "opencl" on the first call, and returns the system's first OpenCL device.
tenon::Device device();

}  // namespace opencl
