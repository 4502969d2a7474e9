#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tenon/tensor.h"

namespace tenon::data {

/// A data set of the images in a folder with one sub-folder for each class, at any depth inside it.
struct ImageFolder {
  struct Sample {
    std::string path;
    int64_t label;
  };

  /// The sub-folders' names, sorted. A label is a place in this list.
  std::vector<std::string> classes;
  /// Sorted by class, and then by path. Erase some from a copy to split the set.
  std::vector<Sample> samples;
  /// Files that were left out since their names end in no known extension. Hidden ones are not listed.
  std::vector<std::string> skipped;
  /// Gets each image as uint8 [3,H,W]. It may be empty.
  std::function<Tensor(const Tensor&)> transform;

  /// Lists the files, and reads none. Throws if there is no class, or one without images.
  explicit ImageFolder(const std::string& root, std::function<Tensor(const Tensor&)> transform = {});

  int64_t size() const { return std::ssize(samples); }
  /// An image and its label.
  std::pair<Tensor, int64_t> operator[](int64_t index) const;
};

}  // namespace tenon::data
