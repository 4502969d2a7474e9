#include "stored_tensor.h"

#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"
#include "tenon/parallel.h"

namespace tenon::detail {
namespace {

constexpr int64_t kStreamedBytes = 1 << 20;
// With a stride of 0 a few bytes can stand for any number of elements, which the first copy would allocate.
constexpr int64_t kMaxRepeatedElements = 1 << 28;

void swap_bytes(const Tensor& stored, int64_t width) {
  char* const bytes = host_bytes(stored);
  for (int64_t at = 0; at < stored.nbytes(); at += width) std::reverse(bytes + at, bytes + at + width);
}

// The part of `tensor` that has these sizes and starts at the element `first`, with the file's strides.
Tensor read_part(const StoredTensor& tensor, int64_t first, IntArrayRef sizes) {
  return alias(tensor.elements->read(first, checked_extent(sizes, tensor.strides)), sizes, tensor.strides, 0);
}

void stream(const StoredTensor& tensor, int64_t first, const Tensor& target) {
  DimVector sizes = target.sizes();
  const StoredType& type = *tensor.elements->type;
  const int64_t most = kStreamedBytes / (element_size(type.dtype) + (type.convert ? type.size_bytes : 0));
  if (checked_extent(sizes, tensor.strides) <= most || tensor.elements->source->is_compressed()) {
    return copy_elements(target, read_part(tensor, first, sizes));
  }
  // It is cut along the axis that lies outermost in the file.
  const auto step = [&](size_t d) { return sizes[d] > 1 ? tensor.strides[d] : 0; };
  size_t axis = 0;
  for (size_t d = 1; d < sizes.size(); ++d) axis = step(d) > step(axis) ? d : axis;
  const int64_t rows = sizes[axis];
  const int64_t rows_at_once = std::clamp<int64_t>(most / step(axis), 1, rows / 2);
  for (int64_t row = 0; row < rows; row += rows_at_once) {
    sizes[axis] = std::min(rows_at_once, rows - row);
    stream(tensor, first + row * tensor.strides[axis],
           alias(target, sizes, target.strides(), target.storage_offset() + row * target.strides()[axis]));
  }
}

}  // namespace

Tensor StoredElements::read(int64_t first, int64_t length) const {
  const int64_t width = type->size_bytes;
  Tensor values = allocate({length}, type->dtype);
  if (length == 0) return values;
  const Tensor stored = type->convert ? allocate({length * width}, kUInt8) : values;
  source->read(begin + first * width, host_bytes(stored), stored.nbytes());
  if (big_endian) swap_bytes(stored, width);
  if (type->convert) {
    const char* const from = host_bytes(stored);
    char* const to = host_bytes(values);
    const int64_t new_width = element_size(type->dtype);
    parallel_for(0, length, kReadPieceBytes / new_width, [&](int64_t low, int64_t high) {
      type->convert(from + low * width, to + low * new_width, high - low);
    });
  }
  return values;
}

void StoredElements::verify() const {
  source->verify();
  if (!type->may_not_fit) return;
  const int64_t at_once = source->is_compressed() ? count : kStreamedBytes / (2 * type->size_bytes);
  for (int64_t first = 0; first < count; first += at_once) read(first, std::min(at_once, count - first));
}

StoredTensor::StoredTensor(std::string name, std::shared_ptr<const StoredElements> elements,
                           IntArrayRef sizes, IntArrayRef strides, int64_t offset)
    : name(std::move(name)),
      elements(std::move(elements)),
      dtype(this->elements->type->dtype),
      sizes(sizes),
      strides(strides),
      offset(offset) {
  TENON_CHECK(std::ssize(sizes) <= kMaxFileRank, "the tensor has more than {} dimensions", kMaxFileRank);
  const int64_t extent = checked_extent(sizes, strides);
  TENON_CHECK(checked_numel(sizes) <= std::max(extent, kMaxRepeatedElements),
              "the tensor repeats {} stored elements to fill shape {}, but such an expanded tensor may have "
              "at most {} elements; call contiguous() on it before saving",
              extent, sizes, kMaxRepeatedElements);
  const int64_t count = this->elements->count;
  if (extent == 0) this->offset = 0;
  TENON_CHECK(this->offset >= 0 && this->offset <= count - extent,
              "sizes {}, strides {} and offset {} reach outside its {} stored elements", sizes, strides,
              offset, count);
}

Tensor StoredTensor::read() const {
  const Tensor values = contiguous_on_host(read_part(*this, offset, sizes), dtype);
  return alias(values, sizes, contiguous_strides(sizes), 0);
}

void StoredTensor::read_into(const Tensor& target) const {
  target.impl().storage->bump_version();
  const bool is_plain_copy = target.device() == kCPU && target.dtype() == dtype && target.numel() > 0 &&
                             same_strides(sizes, strides, target.strides()) && target.is_contiguous() &&
                             !elements->type->convert && !elements->big_endian;
  if (!is_plain_copy) return stream(*this, offset, target);
  elements->source->read(elements->begin + offset * target.element_size(), host_bytes(target),
                         target.nbytes());
}

}  // namespace tenon::detail
