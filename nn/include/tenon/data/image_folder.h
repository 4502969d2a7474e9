#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tenon/tensor.h"

namespace tenon::data {

/// A data set of the images under a root folder that has one sub-folder for each class. The images may be at
/// any depth inside their class's folder.
struct ImageFolder {
  struct Sample {
    std::string path;
    int64_t label;
  };

  /// The sorted names of the sub-folders. A label is an index into this list.
  std::vector<std::string> classes;
  /// The images, sorted by class and then by path. To split the data set, copy it and erase some samples.
  std::vector<Sample> samples;
  /// The files that were skipped, because they have no known image extension or lie directly in the root
  /// folder. Hidden files are not listed.
  std::vector<std::string> skipped;
  /// An optional function that is applied to each image, which it receives as uint8 [3,H,W].
  std::function<Tensor(const Tensor&)> transform;

  /// Lists the files without reading them. Throws if there is no class, or if a class has no images.
  explicit ImageFolder(const std::string& root, std::function<Tensor(const Tensor&)> transform = {});

  int64_t size() const { return std::ssize(samples); }
  /// Reads and transforms an image, and returns it with its label.
  std::pair<Tensor, int64_t> operator[](int64_t index) const;
};

}  // namespace tenon::data
