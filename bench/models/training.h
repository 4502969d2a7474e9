#pragma once

#include <string>
#include <vector>

struct Settings {
  /// Empty means the model's own: float64 for the physics-informed network, and otherwise float32.
  std::string dtype;
  std::string layout = "channels_last";
  std::string device = "cpu";
  double scale = 1;
  double seconds = 2;
  int threads = 2;
  bool profile = false;
  bool by_shapes = false;
  /// If not empty, the safetensors file that receives the initial weights, the batch and the sizes.
  std::string save;
};

std::vector<std::string> model_names();

/// Trains the model, and prints a line of JSON with a step's median time and the figures that the peers must
/// reproduce: the first loss, the norm of its gradient, and the second loss.
void measure(const std::string& name, const Settings& settings);
