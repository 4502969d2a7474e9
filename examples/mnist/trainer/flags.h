#pragma once

#include <cstdint>
#include <string>

#include "run_flags.h"

struct Flags : RunFlags {
  std::string data;
  std::string model = "cnn";
  int epochs = 3;
  int batch_size = 64;
  double lr = 1e-3;
};

/// Throws on a bad flag. After --help it ends the program.
Flags parse_flags(int argc, char** argv);
