#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

/// What timm's config.json says.
struct Config {
  std::array<int, 4> blocks;  ///< in each stage
  std::vector<std::string> classes;
  int64_t image_size;
  double crop_share;  ///< of the shorter side
  std::string interpolation;
  std::vector<double> mean;
  std::vector<double> std;
};

/// The classes' names come from its "label_names", or from the "id2label" of a labels.json beside it.
Config read_config(const std::string& folder);

/// The folder's config.json, with the classes and the image size of `config`.
std::string updated_config(const std::string& folder, const Config& config);
