#pragma once

#include <cstdint>
#include <string>

#include "run_flags.h"

struct ModelSizes {
  int64_t layers = 4;
  int64_t heads = 4;
  int64_t width = 128;
  int64_t context = 64;
  int64_t experts = 8;  ///< 0 for dense blocks
  int64_t top_k = 2;
  int64_t expert_width = 176;
};

struct Flags : RunFlags {
  std::string data;
  ModelSizes sizes;
  int64_t steps = 2000;
  int64_t batch_size = 12;
  double lr = 1e-3;
  int expert_ranks = 1;  ///< that share one copy of the experts; 0 for all
  int64_t sample_bytes = 300;
};

/// Throws on a wrong flag. After --help it exits.
Flags parse_flags(int argc, char** argv);
