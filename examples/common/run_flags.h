#pragma once

#include <cstdint>
#include <optional>
#include <string>

/// The flags that every training example takes.
struct RunFlags {
  int64_t seed = 0;
  int threads = 0;  // 0 leaves the choice to Tenon
  int ranks = 0;    // 0 for as many as were started
  bool nccl = false;
  bool shard_optimizer = false;
  double timeout_seconds = 0;  // 0 leaves the choice to Tenon
  std::string device = "cpu";
  std::string precision = "float32";
  std::string save;
  std::string checkpoint;
  std::string log;
  std::string plot;
  std::string dump;                    // only some examples have the flag
  std::string onnx;                    // likewise
  std::optional<std::string> profile;  // the file for the trace, or empty for the table alone
};
