// The two things that tenon_bench_operators does.
#pragma once

#include <tenon/device.h>

#include <string>

namespace tenon::bench {

/// Runs every small variant of every case once. Prints each that throws and each registered operator that
/// none of them reached, and returns whether there were none.
bool check_coverage();

/// Answers compare.py: each line of standard input is a request in JSON, and gets one line in reply. Tensors
/// go to PyTorch through the existing file at `tensor_path`.
void serve(const std::string& tensor_path, Device device);

}  // namespace tenon::bench
