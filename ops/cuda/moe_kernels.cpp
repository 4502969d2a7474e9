#include "operands.h"

namespace tenon::cuda {

void add_moe_kernels() {}

}  // namespace tenon::cuda
