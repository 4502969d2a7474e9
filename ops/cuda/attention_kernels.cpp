#include "operands.h"

namespace tenon::cuda {

void add_attention_kernels() {}

}  // namespace tenon::cuda
