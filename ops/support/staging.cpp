#include "staging.h"

#include "core/src/tensor/raw_tensor.h"
#include "ops/creation/ops.h"

namespace tenon {

Tensor staged(const Tensor& tensor, MemoryFormat format, Dtype dtype) {
  if (!tensor.defined() || (tensor.dtype() == dtype && tensor.is_contiguous(format))) return tensor;
  return op::convert(tensor, tensor.device(), dtype, format);
}

void write_staged(const Tensor& out, MemoryFormat format, Dtype dtype,
                  const std::function<void(const Tensor&)>& kernel) {
  if (out.numel() == 0) return;
  if (out.dtype() == dtype && out.is_contiguous(format)) return kernel(out);
  const Tensor result = empty(out.sizes(), out.options().dtype(dtype), format);
  kernel(result);
  detail::copy_elements(out, result);
}

}  // namespace tenon
