// The list of operator families. Each has a folder in ops, and defines three functions: `register_FAMILY`
// declares its operators and adds their CPU kernels, `cuda::add_FAMILY_kernels` adds the CUDA ones, and
// `add_FAMILY_samples` gives the tests their inputs. The calls are explicit, so that a static link keeps
// them.
#pragma once

#include "ops/attention/ops.h"
#include "ops/convolution/ops.h"
#include "ops/creation/ops.h"
#include "ops/indexing/ops.h"
#include "ops/linalg/ops.h"
#include "ops/loss/ops.h"
#include "ops/moe/ops.h"
#include "ops/norm/ops.h"
#include "ops/optimizer/ops.h"
#include "ops/ordering/ops.h"
#include "ops/pointwise/ops.h"
#include "ops/pooling/ops.h"
#include "ops/product/ops.h"
#include "ops/quantization/ops.h"
#include "ops/recurrent/ops.h"
#include "ops/reduction/ops.h"
#include "ops/shape/ops.h"

// clang-format off
#define TENON_FOR_EACH_FAMILY_WITH_CUDA_KERNELS(X)                                         \
  X(creation) X(pointwise) X(indexing) X(ordering) X(reduction) X(product) X(convolution)  \
  X(pooling) X(norm) X(attention) X(moe) X(loss) X(optimizer) X(quantization) X(recurrent)
// Views and copies need no kernels of their own, and linear algebra goes by way of the host.
#define TENON_FOR_EACH_FAMILY(X) X(shape) TENON_FOR_EACH_FAMILY_WITH_CUDA_KERNELS(X) X(linalg)
// clang-format on

namespace tenon {

/// Registers the CUDA back end and its kernels, in a build that has them.
void add_accelerators();

}  // namespace tenon
