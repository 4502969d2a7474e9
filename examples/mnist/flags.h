#pragma once

#include <cstdint>
#include <optional>
#include <string>

struct Flags {
  std::string data;
  std::string model = "cnn";
  int epochs = 3;
  int batch_size = 64;
  double lr = 1e-3;
  int64_t seed = 0;
  int threads = 0;  // 0 leaves the choice to Tenon
  std::string device = "cpu";
  std::string save;
  std::optional<std::string> profile;  // the file for the trace, or empty for the table alone
};

/// Throws on a bad flag. After --help it ends the program.
Flags parse_flags(int argc, char** argv);
