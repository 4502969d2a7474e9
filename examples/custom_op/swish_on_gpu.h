#pragma once

#include <tenon/tensor.h>

/// The operator's kernel for float32 on CUDA.
void swish_on_gpu(tenon::Tensor& out, const tenon::Tensor& x, const tenon::Tensor& beta);
