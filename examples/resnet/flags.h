#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "run_flags.h"

struct Flags : RunFlags {
  std::string model;
  std::vector<std::string> images;
  int64_t top = 5;
  int64_t image_size = 0;  ///< 0 for the model's own
  std::string data;
  int64_t epochs = 3;
  int64_t batch_size = 32;
  double lr = 1e-3;
  bool balance = false;
  int64_t workers = 1;
};

/// Throws on a wrong flag. After --help it exits.
Flags parse_flags(int argc, char** argv);
