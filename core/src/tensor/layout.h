// Arithmetic on sizes and strides. Nothing here touches an element.
#pragma once

#include <optional>

#include "tenon/tensor.h"

namespace tenon::detail {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

/// `dim` counted from the front. As in PyTorch, a 0-dimensional tensor accepts 0 and -1.
/// The message opens with `caller`, if given; inside an operator the dispatcher adds the name.
int64_t wrap_dim(int64_t dim, int64_t rank, const char* caller = nullptr);

/// The number of elements. Throws on a negative size or on overflow.
int64_t checked_numel(IntArrayRef sizes);

/// How many elements of storage lie between the first element and the last, both included.
int64_t checked_extent(IntArrayRef sizes, IntArrayRef strides);

DimVector contiguous_strides(IntArrayRef sizes);

/// For Contiguous or ChannelsLast.
DimVector strides_for(IntArrayRef sizes, MemoryFormat format);

/// The strides that read `tensor` as if expanded to `sizes`, to which it must broadcast.
DimVector broadcast_strides(const Tensor& tensor, IntArrayRef sizes);

bool broadcasts_to(IntArrayRef from, IntArrayRef to);

/// The dimensions from innermost in memory to outermost. Where one operand does not decide, because it
/// is broadcast, the next does.
DimVector memory_order(IntArrayRef sizes, ArrayRef<DimVector> operand_strides);

/// Strides without gaps, with the dimensions in `order` from innermost to outermost.
DimVector strides_in_order(IntArrayRef sizes, IntArrayRef order);

/// The strides of a copy of `tensor` that keeps its memory order.
DimVector dense_strides_like(const Tensor& tensor);

/// Whether the elements fill a range of memory exactly once, in any order.
bool is_dense(const Tensor& tensor);

/// Whether the tensor sees each element of its storage once.
inline bool covers_storage(const Tensor& tensor) {
  return tensor.nbytes() == tensor.impl().storage->size_bytes() && is_dense(tensor);
}

/// Whether two indices may reach one element. Only layouts made by as_strided give a false alarm.
bool may_overlap_itself(IntArrayRef sizes, IntArrayRef strides);

/// Whether the two agree on every dimension that has more than one element.
bool same_strides(IntArrayRef sizes, IntArrayRef a, IntArrayRef b);

/// Whether the tensors' ranges of memory intersect.
bool ranges_intersect(const Tensor& a, const Tensor& b);

/// The strides that show `tensor`'s elements, in order, as `sizes`, if any do.
std::optional<DimVector> view_strides(const Tensor& tensor, IntArrayRef sizes);

}  // namespace tenon::detail
