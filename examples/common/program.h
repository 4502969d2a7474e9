// How every training example starts and ends.
#pragma once

#include <tenon/device.h>
#include <tenon/dtype.h>

#include <functional>

#include "run_flags.h"

/// Runs the body, reports what it throws, and returns the program's exit status.
int run_program(const std::function<void()>& body);

/// Applies --threads and --seed, and returns --device.
tenon::Device set_up(const RunFlags& flags);

/// The dtype that --precision gives an AutocastGuard.
tenon::Dtype precision_of(const RunFlags& flags);
