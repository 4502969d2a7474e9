#include "layout.h"

#include <algorithm>

namespace tenon {
namespace detail {
namespace {

// The (stride, size) of each dimension with more than one element, by rising stride.
SmallVector<std::pair<int64_t, int64_t>, 5> by_stride(IntArrayRef sizes, IntArrayRef strides) {
  SmallVector<std::pair<int64_t, int64_t>, 5> dims;
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] <= 1) continue;
    size_t position = 0;
    while (position < dims.size() && dims[position].first < strides[d]) ++position;
    dims.insert(position, {strides[d], sizes[d]});
  }
  return dims;
}

// Positive if dimension `a` lies outside `b` in memory, negative if inside, 0 if no operand tells.
int compare_dims(int64_t a, int64_t b, IntArrayRef sizes, ArrayRef<DimVector> operand_strides) {
  for (const DimVector& strides : operand_strides) {
    if (strides[a] == 0 || strides[b] == 0) continue;
    if (strides[a] != strides[b]) return strides[a] > strides[b] ? 1 : -1;
    if (sizes[a] > sizes[b]) return 1;
  }
  return 0;
}

}  // namespace

int64_t wrap_dim(int64_t dim, int64_t rank, const char* caller) {
  const int64_t limit = std::max<int64_t>(rank, 1);
  TENON_CHECK(dim >= -limit && dim < limit, "{}{}dimension {} is out of range; expected {} to {}",
              caller ? caller : "", caller ? ": " : "", dim, -limit, limit - 1);
  return dim < 0 ? dim + limit : dim;
}

int64_t checked_numel(IntArrayRef sizes) {
  // Strides skip the zeros, so the product without them must fit too, even in bytes.
  int64_t product = 1;
  bool is_empty = false;
  for (const int64_t size : sizes) {
    TENON_CHECK(size >= 0, "sizes must not be negative, got {}", sizes);
    is_empty = is_empty || size == 0;
    const bool overflows = __builtin_mul_overflow(product, std::max<int64_t>(size, 1), &product);
    TENON_CHECK(!overflows && product <= INT64_MAX / 16, "shape {} has too many elements", sizes);
  }
  return is_empty ? 0 : product;
}

int64_t checked_extent(IntArrayRef sizes, IntArrayRef strides) {
  TENON_CHECK(sizes.size() == strides.size(), "sizes {} and strides {} differ in length", sizes, strides);
  const bool is_empty = checked_numel(sizes) == 0;
  int64_t extent = 1;
  for (size_t d = 0; d < sizes.size(); ++d) {
    TENON_CHECK(strides[d] >= 0, "strides must not be negative, got {}", strides);
    int64_t reach = 0;
    const bool overflows = __builtin_mul_overflow(std::max<int64_t>(sizes[d] - 1, 0), strides[d], &reach) ||
                           __builtin_add_overflow(extent, reach, &extent);
    TENON_CHECK(
        !overflows && extent <= INT64_MAX / 16,
        "sizes {} with strides {} reach too far: the offset of the last element is too large to address",
        sizes, strides);
  }
  return is_empty ? 0 : extent;
}

DimVector contiguous_strides(IntArrayRef sizes) {
  DimVector strides(sizes);
  int64_t step = 1;
  for (size_t d = sizes.size(); d-- > 0;) {
    strides[d] = step;
    step *= std::max<int64_t>(sizes[d], 1);
  }
  return strides;
}

DimVector strides_for(IntArrayRef sizes, MemoryFormat format) {
  TENON_CHECK(format != MemoryFormat::Preserve,
              "MemoryFormat::Preserve needs a tensor whose layout can be kept, and there is none here; use "
              "Contiguous or ChannelsLast");
  if (format == MemoryFormat::Contiguous) return contiguous_strides(sizes);
  TENON_CHECK(sizes.size() == 4, "MemoryFormat::ChannelsLast needs 4 dimensions, got shape {}", sizes);
  return strides_in_order(sizes, {1, 3, 2, 0});
}

DimVector broadcast_strides(const Tensor& tensor, IntArrayRef sizes) {
  DimVector strides(sizes.size(), 0);
  const size_t added = sizes.size() - tensor.sizes().size();
  for (size_t d = added; d < sizes.size(); ++d) {
    if (tensor.sizes()[d - added] == sizes[d]) strides[d] = tensor.strides()[d - added];
  }
  return strides;
}

bool broadcasts_to(IntArrayRef from, IntArrayRef to) {
  if (from.size() > to.size()) return false;
  const size_t added = to.size() - from.size();
  for (size_t d = 0; d < from.size(); ++d) {
    if (from[d] != 1 && from[d] != to[d + added]) return false;
  }
  return true;
}

DimVector memory_order(IntArrayRef sizes, ArrayRef<DimVector> operand_strides) {
  DimVector order;
  for (size_t d = sizes.size(); d-- > 0;) order.push_back(static_cast<int64_t>(d));
  // An insertion sort that steps over undecided pairs, since the comparison is no total order.
  for (size_t next = 1; next < order.size(); ++next) {
    size_t moving = next;
    for (size_t inner = next; inner-- > 0;) {
      const int comparison = compare_dims(order[inner], order[moving], sizes, operand_strides);
      if (comparison < 0) break;
      if (comparison > 0) {
        std::swap(order[inner], order[moving]);
        moving = inner;
      }
    }
  }
  return order;
}

DimVector strides_in_order(IntArrayRef sizes, IntArrayRef order) {
  DimVector strides(sizes);
  int64_t step = 1;
  for (const int64_t d : order) {
    strides[d] = step;
    step *= std::max<int64_t>(sizes[d], 1);
  }
  return strides;
}

DimVector dense_strides_like(const Tensor& tensor) {
  const Layout& layout = tensor.impl().layout;
  if (is_dense(tensor)) return layout.strides;
  return strides_in_order(layout.sizes, memory_order(layout.sizes, ArrayRef<DimVector>(&layout.strides, 1)));
}

bool is_dense(const Tensor& tensor) {
  if (tensor.is_contiguous()) return true;
  int64_t expected = 1;
  for (const auto& [stride, size] : by_stride(tensor.sizes(), tensor.strides())) {
    if (stride != expected) return false;
    expected *= size;
  }
  return true;
}

bool may_overlap_itself(IntArrayRef sizes, IntArrayRef strides) {
  if (std::find(sizes.begin(), sizes.end(), 0) != sizes.end()) return false;
  int64_t reach = 0;
  for (const auto& [stride, size] : by_stride(sizes, strides)) {
    if (stride <= reach) return true;
    reach += (size - 1) * stride;
  }
  return false;
}

bool same_strides(IntArrayRef sizes, IntArrayRef a, IntArrayRef b) {
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] > 1 && a[d] != b[d]) return false;
  }
  return true;
}

bool ranges_intersect(const Tensor& a, const Tensor& b) {
  if (!a.is_alias_of(b) || a.numel() == 0 || b.numel() == 0) return false;
  // In bytes, since view(dtype) puts elements of several widths on one storage.
  const auto begin = [](const Tensor& t) { return t.storage_offset() * t.element_size(); };
  const auto end = [&](const Tensor& t) {
    return begin(t) + checked_extent(t.sizes(), t.strides()) * t.element_size();
  };
  return begin(a) < end(b) && begin(b) < end(a);
}

std::optional<DimVector> view_strides(const Tensor& tensor, IntArrayRef sizes) {
  if (tensor.sizes() == sizes) return DimVector(tensor.strides());
  if (tensor.is_contiguous()) return contiguous_strides(sizes);

  // From the inside out, deal each evenly spaced run of the old dimensions to new ones.
  DimVector strides(sizes);
  int64_t old_dim = tensor.dim() - 1;
  int64_t run_left = 1;
  int64_t step = 1;
  for (size_t d = sizes.size(); d-- > 0;) {
    if (run_left == 1 && sizes[d] != 1) {
      for (; old_dim >= 0; --old_dim) {
        const int64_t old_size = tensor.sizes()[old_dim];
        if (old_size == 1) continue;
        if (run_left == 1) step = tensor.strides()[old_dim];
        if (tensor.strides()[old_dim] != step * run_left) break;
        run_left *= old_size;
      }
    }
    if (run_left % sizes[d] != 0) return std::nullopt;
    strides[d] = step;
    step *= sizes[d];
    run_left /= sizes[d];
  }
  return strides;
}

}  // namespace detail

DimVector broadcast_shapes(IntArrayRef a, IntArrayRef b) {
  const IntArrayRef shorter = a.size() < b.size() ? a : b;
  DimVector sizes(a.size() < b.size() ? b : a);
  const size_t added = sizes.size() - shorter.size();
  for (size_t d = added; d < sizes.size(); ++d) {
    const int64_t other = shorter[d - added];
    TENON_CHECK(sizes[d] == other || sizes[d] == 1 || other == 1,
                "shapes {} and {} do not broadcast: at dimension {} the sizes differ and neither is 1", a, b,
                d);
    if (sizes[d] == 1) sizes[d] = other;
  }
  return sizes;
}

}  // namespace tenon
