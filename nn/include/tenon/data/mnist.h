#pragma once

#include <cstdint>
#include <string>

#include "tenon/tensor.h"

namespace tenon::data {

enum class Split : uint8_t { Train, Test };

struct LabelledImages {
  Tensor images;  ///< float32 [N,1,28,28], from 0 to 1
  Tensor labels;  ///< int64 [N], from 0 to 9
};

/// Reads MNIST, or a data set in the same format such as Fashion-MNIST. The files may be gzipped, and may
/// be named like `train-images-idx3-ubyte` or `train-images.idx3-ubyte`. Each file may be inside a folder
/// that is named in the same way. The files are looked for in `folder` and in its sub-folders `raw`,
/// `MNIST/raw`, `MNIST` and `mnist`.
LabelledImages mnist(const std::string& folder, Split split);

}  // namespace tenon::data
