// Changing how a tensor reads its memory, below the operators: its own shape in place, or its dtype.

#include "autograd/src/graph/graph.h"
#include "autograd/src/graph/view_history.h"
#include "ops/support/rules.h"
#include "tenon/grad_mode.h"

namespace tenon {
namespace {

// `view_of` keeps every element, so the tensor's own base and views stay valid. See Note [Views].
Tensor& become_view(const char* name, const Tensor& self, const std::function<Tensor()>& view_of) {
  named(name, [&] {
    if (GradMode::is_enabled()) detail::check_recordable_write(self, false);
    // A history must follow the shape even while gradients are off.
    const AutoGradMode follows(!self.is_leaf());
    const Tensor view = view_of();
    if (self.is_leaf() && self.requires_grad()) return self.set_data(view);
    self.impl().layout = view.impl().layout;
    self.impl().is_contiguous = view.is_contiguous();
    if (!view.requires_grad()) return;
    detail::set_history(self, detail::edge_of(view));
    if (const auto& sink = detail::state_of(self).sink) sink->take_layout_of(self);
  });
  return const_cast<Tensor&>(self);
}

}  // namespace

Tensor& Tensor::squeeze_() const {
  return become_view("squeeze_", *this, [this] { return squeeze(); });
}
Tensor& Tensor::squeeze_(int64_t dim) const { return squeeze_(IntArrayRef(dim)); }
Tensor& Tensor::squeeze_(IntArrayRef dim) const {
  return become_view("squeeze_", *this, [&] { return squeeze(dim); });
}
Tensor& Tensor::unsqueeze_(int64_t dim) const {
  return become_view("unsqueeze_", *this, [&] { return unsqueeze(dim); });
}
Tensor& Tensor::transpose_(int64_t dim0, int64_t dim1) const {
  return become_view("transpose_", *this, [&] { return transpose(dim0, dim1); });
}
Tensor& Tensor::t_() const {
  return become_view("t_", *this, [this] { return t(); });
}

Tensor Tensor::view_bytes_as(Dtype dtype) const {
  detail::Layout layout = impl().layout;
  const int64_t width = tenon::element_size(dtype);
  const auto rescale = [&](int64_t& elements) {
    TENON_CHECK(elements * element_size() % width == 0,
                "view: a {} tensor of shape {}, with strides {} and offset {}, does not divide into whole "
                "elements of {}",
                this->dtype(), sizes(), strides(), storage_offset(), dtype);
    elements = elements * element_size() / width;
  };
  if (width != element_size()) {
    TENON_CHECK(
        dim() > 0 && stride(-1) == 1,
        "view: a {} tensor can be viewed as {} only if its last dimension has stride 1, got strides {}",
        this->dtype(), dtype, strides());
    rescale(layout.sizes.back());
    rescale(layout.offset);
    for (int64_t d = 0; d + 1 < dim(); ++d) rescale(layout.strides[d]);
  }
  return Tensor(detail::Ref<detail::TensorImpl>::make(impl().storage, dtype, layout.sizes, layout.strides,
                                                      layout.offset));
}

}  // namespace tenon
