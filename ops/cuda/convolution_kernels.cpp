#include "operands.h"

namespace tenon::cuda {

void add_convolution_kernels() {}

}  // namespace tenon::cuda
