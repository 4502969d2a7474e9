// Convolution as a matrix product whose left operand is never formed: the micro-kernel reads the patches
// straight from the image. Images are NHWC, and filters KRSC.
#pragma once

#include "images.h"

namespace tenon::cpu {

void convolve(const Images& output, const Images& input, const Images& filters, const float* bias,
              const Window& window, int64_t groups);

void convolve_input_grad(const Images& input_grad, const Images& output_grad, const Images& filters,
                         const Window& window, int64_t groups);

/// The batch must not be empty.
void convolve_weight_grad(const Images& filter_grad, const Images& output_grad, const Images& input,
                          const Window& window, int64_t groups);

}  // namespace tenon::cpu
