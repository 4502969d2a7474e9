// How every training example starts and ends.
#pragma once

#include <tenon/distributed/data_parallel.h>

#include <functional>

#include "run_flags.h"

/// Runs the body, reports what it throws, and returns the program's exit status.
int run_program(const std::function<void()>& body);

/// Applies --threads and --seed, and returns --device. Each rank gets a GPU of its own, and all but the first
/// lose their standard output and the flags for files that only one should write.
tenon::Device set_up(RunFlags& flags);

inline tenon::distributed::Group world() { return tenon::distributed::Group::world(); }

/// A random batch of windows [count, length] of which this rank gets a part, and what that part's mean loss
/// weighs.
std::pair<tenon::Tensor, double> draw_windows(const tenon::Tensor& all_windows, int64_t count);

double mean_over_ranks(const tenon::Tensor& loss);

/// "bfloat16", "float16" or "float32".
tenon::Dtype dtype_named(const std::string& name);

/// The dtype that --precision gives an AutocastGuard.
inline tenon::Dtype precision_of(const RunFlags& flags) { return dtype_named(flags.precision); }
