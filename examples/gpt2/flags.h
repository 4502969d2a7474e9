#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "run_flags.h"

struct Flags : RunFlags {
  std::string model;
  std::string prompt = "The best way to join two pieces of wood is";
  int64_t tokens = 50;
  double temperature = 0;  ///< 0 takes the likeliest token
  int64_t top_k = 50;
  std::string data;
  int64_t steps = 100;
  int64_t batch_size = 4;
  int64_t context = 128;
  double lr = 1e-4;
  int64_t held_out_windows = 32;
};

/// Throws on a wrong flag. After --help it exits.
Flags parse_flags(int argc, char** argv);
