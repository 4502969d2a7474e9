#include "shadows.h"

#include <set>

#include "core/src/dispatch/dispatch.h"
#include "core/src/tensor/raw_tensor.h"
#include "ops/support/rules.h"
#include "tenon/grad_mode.h"

namespace tenon::detail {

struct Shadow final : RefCounted {
  Shadow(Shadows& owner, Storage& storage) : owner(owner), storage(storage), slot(owner.living_.size()) {
    owner.living_.push_back(this);
  }
  ~Shadow() override {
    owner.living_[slot] = owner.living_.back();
    owner.living_[slot]->slot = slot;
    owner.living_.pop_back();
  }

  /// Takes the shadow off its storage, which destroys it.
  void remove() {
    Ref<Shadow>* link = &storage.shadows;
    while (link->get() != this) link = &(*link)->next;
    const Ref<Shadow> last_reference = std::exchange(*link, std::move(next));
  }

  Shadows& owner;
  Storage& storage;
  size_t slot;
  Ref<Shadow> next;  // of another transform
  /// The tensor whose shadow `values` is. They may lie in memory in any way until a view needs them in order.
  Layout layout;
  Tensor values;
};

namespace {

bool same_elements(const Layout& a, const Layout& b) {
  return a.offset == b.offset && IntArrayRef(a.sizes) == b.sizes &&
         same_strides(a.sizes, a.strides, b.strides);
}

bool is_in_order(const Shadow& shadow) {
  const size_t leading = shadow.values.dim() - shadow.layout.sizes.size();
  return same_strides(shadow.layout.sizes, shadow.layout.strides, shadow.values.strides().slice(leading));
}

}  // namespace

Shadows::~Shadows() {
  while (!living_.empty()) living_.back()->remove();
}

Shadow* Shadows::find(const Tensor& tensor) const {
  Shadow* shadow = tensor.defined() ? tensor.impl().storage->shadows.get() : nullptr;
  while (shadow != nullptr && &shadow->owner != this) shadow = shadow->next.get();
  return shadow;
}

DimVector Shadows::sizes_for(IntArrayRef sizes) const { return joined(leading_, sizes); }

void Shadows::lay_out_anew(Shadow& shadow) const {
  // The copy stands in for the values from now on, so it keeps their history in any grad mode.
  const AutoGradMode recording(true);
  const Layout& layout = shadow.layout;
  const DimVector outer(leading_.size(), checked_extent(layout.sizes, layout.strides));
  const Tensor copy =
      empty_strided(sizes_for(layout.sizes), joined(outer, layout.strides), shadow.values.options());
  shadow.values = copy.copy_(shadow.values);
}

Tensor Shadows::part_of(Shadow& shadow, const Layout& view) const {
  if (same_elements(shadow.layout, view)) return shadow.values;
  if (checked_numel(view.sizes) == 0) return shadow.values.new_empty(sizes_for(view.sizes));
  if (!is_in_order(shadow)) lay_out_anew(shadow);
  const Tensor& values = shadow.values;
  return values.as_strided(sizes_for(view.sizes),
                           joined(values.strides().slice(0, leading_.size()), view.strides),
                           values.storage_offset() + view.offset - shadow.layout.offset);
}

Tensor Shadows::read(const Tensor& tensor) const {
  Shadow& shadow = *find(tensor);
  TENON_CHECK(shadow.values.dtype() == tensor.dtype(),
              "inside vmap or jvp, a tensor of {} cannot be viewed as {}", shadow.values.dtype(),
              tensor.dtype());
  return part_of(shadow, tensor.impl().layout);
}

void Shadows::attach(const Tensor& whole, Tensor values) {
  Shadow* shadow = find(whole);
  if (shadow == nullptr) {
    Storage& storage = *whole.impl().storage;
    auto fresh = Ref<Shadow>::make(*this, storage);
    shadow = fresh.get();
    shadow->next = std::exchange(storage.shadows, std::move(fresh));
  }
  // A small part must not keep a large shadow shared, or each write of a loop over rows would copy all of it.
  if (values.nbytes() < values.impl().storage->size_bytes() / 4) values = values.clone();
  whole.impl().storage->shadowing_thread = this_thread_mark();
  shadow->layout = whole.impl().layout;
  shadow->values = GradMode::is_enabled() || !values.requires_grad() ? std::move(values) : alias(values);
}

void Shadows::write(const Tensor& target, Tensor values) {
  const Shadow* old = find(target);
  // A write that autograd does not record leaves the history as it was.
  const bool keeps_history = old != nullptr && (target.impl().is_detached ||
                                                (!GradMode::is_enabled() && old->values.requires_grad()));
  if (covers_storage(target) && !keeps_history) return attach(target, std::move(values));
  if (old == nullptr) {
    const Tensor whole = whole_storage(alias(target));
    attach(whole, whole.new_zeros(sizes_for(whole.sizes())));
  }
  Shadow& shadow = *find(target);
  if (values.is_alias_of(shadow.values)) values = values.clone();
  const TensorImpl& impl = shadow.values.impl();
  const bool is_shared = impl.use_count() > 1 || impl.storage->use_count() > 1 || impl.is_detached;
  if (is_shared || !is_in_order(shadow) || !is_dense(shadow.values)) lay_out_anew(shadow);
  const Tensor part = read(target);
  (target.impl().is_detached ? part.detach() : part).copy_(values);
}

void Shadows::erase(const Tensor& tensor) {
  if (Shadow* shadow = find(tensor)) shadow->remove();
}

Tensor whole_storage(const Tensor& tensor) {
  return tensor.as_strided({tensor.impl().storage->size_bytes() / tensor.element_size()}, {1}, 0);
}

void unshare(ArrayRef<Tensor*> results, uint64_t first_serial) {
  std::set<const Storage*> seen;
  for (Tensor* result : results) {
    if (!result->defined()) continue;
    const bool is_own =
        is_made_since(*result, first_serial) && seen.insert(result->impl().storage.get()).second;
    if (!is_own || may_overlap_itself(result->sizes(), result->strides())) *result = result->clone();
  }
}

}  // namespace tenon::detail
