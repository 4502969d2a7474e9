// The GPU benchmark. With `tiny`, its sizes are small enough to check the programs on a CPU.
#pragma once

#include "workloads.h"

std::vector<Workload> gpu_workloads(bool tiny);

/// Trains on $TENON_DATA/mnist until the test accuracy is 99%, or throws. compare.py times the process.
void train_from_cold(const std::string& device, bool tiny);

/// What CUDA's own copy reaches on `gigabytes` / 2, counting both reads and writes.
double measure_gpu_copy_gigabytes_per_second(double gigabytes);
