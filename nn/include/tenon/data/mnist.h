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

/// Reads MNIST, or a set in its format such as Fashion-MNIST. The files may be gzipped, and named like
/// `train-images-idx3-ubyte` or `train-images.idx3-ubyte`. Each may lie in a folder of such a name, and all
/// of them in `raw`, `MNIST/raw`, `MNIST` or `mnist`.
LabelledImages mnist(const std::string& folder, Split split);

}  // namespace tenon::data
