#include "operands.h"

namespace tenon::cuda {

void add_fuse_kernels() {}

}  // namespace tenon::cuda
