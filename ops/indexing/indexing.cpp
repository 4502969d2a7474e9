// Python's indexing. Integers, slices, None and Ellipsis make a view. Index tensors and masks then pick rows
// of that view, once the dimensions that they index have been merged into its first. Where merging would copy
// far more than is picked, they pick single elements of the view's memory.

#include "tenon/indexing.h"

#include <algorithm>

#include "autograd/src/call/autocasting.h"
#include "autograd/src/replay/call_graph.h"
#include "core/src/tensor/raw_tensor.h"
#include "ops/support/rules.h"
#include "ops/transforms/batching.h"
#include "tenon/grad_mode.h"

namespace tenon {

using indexing::TensorIndex;

namespace {

bool is_mask(const Tensor& index) { return index.dtype() == kBool || index.dtype() == kUInt8; }

void check_index_dtype(const Tensor& index) {
  TENON_CHECK(index.dtype() == kInt64 || index.dtype() == kInt32,
              "an index tensor must be int64, int32 or bool, got {}", index.dtype());
}

int64_t dims_taken(const TensorIndex& item) {
  if (item.is_tensor()) return is_mask(item.tensor()) ? item.tensor().dim() : 1;
  return item.is_integer() || item.is_slice() ? 1 : 0;
}

class Selection {
 public:
  Selection(const Tensor& self, ArrayRef<TensorIndex> indices) : view_(self) {
    int64_t taken = 0;
    for (const TensorIndex& item : indices) taken += dims_taken(item);
    TENON_CHECK(taken <= self.dim(), "{} indices are too many for shape {}", taken, self.sizes());
    TENON_CHECK(std::ranges::count_if(indices, &TensorIndex::is_ellipsis) <= 1,
                "there can be only one ellipsis");
    for (const TensorIndex& item : indices) {
      if (item.is_integer()) {
        view_ = view_.select(dim_, item.integer());
      } else if (item.is_slice()) {
        view_ = view_.slice(dim_++, item.slice().start(), item.slice().stop(), item.slice().step());
      } else if (item.is_none()) {
        view_ = view_.unsqueeze(dim_++);
      } else if (item.is_ellipsis()) {
        dim_ += self.dim() - taken;
      } else {
        is_mask(item.tensor()) ? apply_mask(item.tensor()) : apply_index(item.tensor());
      }
    }
  }

  Tensor read() const {
    if (!rows_.defined()) return view_.view(view_.sizes());
    const Tensor picked = goes_by_address() ? memory().index_select(0, addresses())
                                            : as_rows().index_select(0, rows_.reshape({-1}));
    // Only the numbers of a batch leave `rows_` without dimensions, and outside vmap they give a view.
    for (auto* vmap = rows_.dim() == 0 ? detail::newest_batching() : nullptr; vmap != nullptr;
         vmap = detail::newest_batching(vmap->outer())) {
      vmap->forbid_writes(picked);
    }
    return picked.view(picked_sizes()).permute(result_order());
  }

  // Python's assignment also drops the leading sizes of 1 that `values` has too many.
  void assign(Tensor values) const {
    while (values.dim() > rank() && values.size(0) == 1) values = values.squeeze(0);
    write(values, false);
  }

  void write(Tensor values, bool accumulate) const {
    if (!rows_.defined()) {
      accumulate ? view_.add_(values) : view_.copy_(values);
      return;
    }
    // One value under one mask is a masked_fill_, which takes any dtype.
    if (!accumulate && values.numel() == 1 && masks_ == 1 && !has_integer_tensor_) {
      if (values.dtype() != view_.dtype() && values.is_cpu()) values.item().check_fits(view_.dtype());
      values = values.reshape({}).to(view_.dtype());
    }
    check_same_dtype("self", view_, "values", values);
    const DimVector order = result_order();
    DimVector result_sizes = order;
    DimVector inverse = order;
    for (int64_t d = 0; d < rank(); ++d) {
      result_sizes[d] = picked_sizes()[order[d]];
      inverse[order[d]] = d;
    }
    Tensor source = values.to(view_.device()).expand(result_sizes).permute(inverse);
    if (source.is_alias_of(view_)) source = source.clone();
    const auto scatter = [&](const Tensor& table, const Tensor& index) {
      const Tensor src = source.reshape(index.sizes());
      accumulate ? table.scatter_add_(0, index, src) : table.scatter_(0, index, src);
    };
    if (goes_by_address() && !overlaps_itself()) return scatter(memory(), addresses());
    const Tensor table = as_rows();
    scatter(table, along_dim(rows_, 0, table.dim()).expand(with_size(table.sizes(), 0, rows_.numel())));
    if (!table.is_alias_of(view_)) indexed_first().copy_(table.view_as(indexed_first()));
  }

  const Tensor& view() const { return view_; }
  bool is_view() const { return !rows_.defined(); }

 private:
  int64_t rank() const { return rows_.defined() ? std::ssize(picked_sizes()) : view_.dim(); }

  void apply_mask(const Tensor& mask) {
    if (mask.dim() == 0) {
      has_integer_tensor_ = true;
      view_ = view_.unsqueeze(dim_);
      return add_index(zeros({mask.item<bool>() ? 1 : 0}, kInt64));
    }
    TENON_CHECK(mask.sizes() == view_.sizes().slice(dim_, mask.dim()),
                "a mask of shape {} does not match the indexed tensor's shape {}, starting at dimension {}",
                mask.sizes(), view_.sizes(), dim_);
    ++masks_;
    for (const Tensor& column : mask.nonzero().unbind(1)) add_index(column);
  }

  void apply_index(const Tensor& index) {
    // One integer of any dtype counts as a number.
    if (index.dim() > 0 || index.is_floating_point()) check_index_dtype(index);
    const bool readable = has_values(index) && !detail::is_traced(index);
    if (index.dim() == 0 && readable && !detail::is_placeholder(index)) {
      view_ = view_.select(dim_, index.item<int64_t>());
      return;
    }
    has_integer_tensor_ = true;
    // Checked here, since a sum of indices can be in range when one of them is not.
    const int64_t size = view_.size(dim_);
    bool may_be_negative = true;
    if (const Tensor all = detail::all_examples(index); readable && all.numel() > 0) {
      const auto least = all.min().item<int64_t>();
      for (const auto value : {least, all.max().item<int64_t>()}) {
        TENON_CHECK(value >= -size && value < size, "index {} is out of range for dimension {} of shape {}",
                    value, dim_, view_.sizes());
      }
      may_be_negative = least < 0;
    }
    // A gradient keeps the indices, so it needs a copy that the caller's later writes cannot reach.
    const Tensor own = index.to(kInt64, false, GradMode::is_enabled());
    add_index(may_be_negative ? from_start(own, size) : own);
  }

  void add_index(const Tensor& index) {
    const Tensor here = index.is_cpu() ? index.to(view_.device()) : index;
    rows_ = rows_.defined() ? rows_ * view_.size(dim_) + here : here;
    indexed_.push_back(dim_++);
  }

  Tensor indexed_first() const {
    DimVector order = indexed_;
    for (int64_t d = 0; d < view_.dim(); ++d) {
      if (std::ranges::count(indexed_, d) == 0) order.push_back(d);
    }
    return std::ranges::is_sorted(order) ? view_ : view_.permute(order);
  }

  // A view, unless several indexed dimensions cannot be merged.
  Tensor as_rows() const { return indexed_first().flatten(0, std::ssize(indexed_) - 1); }

  bool overlaps_itself() const { return detail::may_overlap_itself(view_.sizes(), view_.strides()); }

  bool goes_by_address() const {
    if (indexed_.size() == 1 || view_.numel() == 0 || detail::is_tracing()) return false;
    // Elements that share memory could not be told apart in a gradient.
    if (view_.requires_grad() && overlaps_itself()) return false;
    const Tensor arranged = indexed_first();
    const int64_t rows = detail::checked_numel(arranged.sizes().slice(0, indexed_.size()));
    return rows_.numel() < rows / 8 &&
           !detail::view_strides(arranged, joined(rows, arranged.sizes().slice(indexed_.size())));
  }

  // All from the view's first element to its last, with the gaps.
  Tensor memory() const {
    return view_.as_strided(detail::checked_extent(view_.sizes(), view_.strides()), 1);
  }

  // Where each picked element lies in that, in row-major order.
  Tensor addresses() const {
    const Tensor arranged = indexed_first();
    Tensor rest = rows_;
    Tensor sum = zeros_like(rows_);
    for (int64_t d = std::ssize(indexed_) - 1; d >= 0; --d) {
      sum = sum + rest % arranged.size(d) * arranged.stride(d);
      rest = rest.floor_divide(arranged.size(d));
    }
    for (int64_t d = std::ssize(indexed_); d < arranged.dim(); ++d) {
      sum = sum.unsqueeze(-1) + arange(arranged.size(d), sum.options()) * arranged.stride(d);
    }
    return sum.flatten();
  }

  // The indices' shape, then the dimensions that are not indexed.
  DimVector picked_sizes() const {
    return joined(rows_.sizes(), indexed_first().sizes().slice(indexed_.size()));
  }

  // The indices' dimensions take the place of the indexed ones if those are neighbours, and else stay first.
  DimVector result_order() const {
    const bool neighbours = indexed_.back() - indexed_[0] + 1 == std::ssize(indexed_);
    DimVector order;
    for (int64_t d = rows_.dim(); d < std::ssize(picked_sizes()); ++d) order.push_back(d);
    for (int64_t d = rows_.dim(); d-- > 0;) order.insert(neighbours ? indexed_[0] : 0, d);
    return order;
  }

  Tensor view_;
  int64_t dim_ = 0;    // of the view: where the next item applies
  DimVector indexed_;  // the view's dimensions that tensors index
  Tensor rows_;        // their indices, broadcast and combined in row-major order
  int masks_ = 0;
  bool has_integer_tensor_ = false;
};

// The mask of `self[mask] = value` in a shape that masked_fill_ takes, if nothing is unusual about it.
Tensor as_fill_mask(const Tensor& self, ArrayRef<TensorIndex> indices) {
  if (indices.size() != 1 || !indices[0].is_tensor() || !detail::is_dense(self)) return {};
  const Tensor& mask = indices[0].tensor();
  const bool is_plain = mask.dtype() == kBool && mask.dim() > 0 && mask.sizes() == self.sizes() &&
                        mask.device() == self.device() && !mask.is_alias_of(self);
  return is_plain && (!self.requires_grad() || detail::is_placeholder(mask)) ? mask : Tensor();
}

}  // namespace

TensorIndex::TensorIndex(const char* ellipsis) : TensorIndex(Ellipsis) {
  TENON_CHECK(ellipsis != nullptr && std::string_view(ellipsis) == "...",
              "index: the only string index is \"...\"");
}

TensorIndex TensorIndex::from_bool(bool flag) { return tenon::tensor(flag); }

Tensor Tensor::index(std::initializer_list<TensorIndex> indices) const {
  return index(ArrayRef<TensorIndex>(indices));
}

Tensor Tensor::index(ArrayRef<TensorIndex> indices) const {
  return named("index", [&] { return Selection(*this, indices).read(); });
}

Tensor Tensor::operator[](const Tensor& index) const {
  TENON_CHECK(index.dim() == 0,
              "operator[]: takes a tensor with 0 dimensions as its index, got shape {}; use index() for "
              "other index tensors",
              index.sizes());
  return detail::is_placeholder(index) ? this->index({index}) : (*this)[index.item()];
}

Tensor Tensor::operator[](const Scalar& index) const {
  TENON_CHECK(index.isIntegral(false), "operator[]: the index must be an integer, got {}", index);
  return select(0, index.toLong());
}

Tensor& Tensor::index_put_(ArrayRef<TensorIndex> indices, const Tensor& values) const {
  named("index_put_", [&] {
    const bool is_one_value = is_plain_number(values) && values.dtype() == dtype();
    const Tensor mask = is_one_value ? as_fill_mask(*this, indices) : Tensor();
    mask.defined() ? static_cast<void>(masked_fill_(mask, values.item()))
                   : Selection(*this, indices).assign(values);
  });
  return self();
}

Tensor& Tensor::index_put_(ArrayRef<TensorIndex> indices, const Tensor& values, bool accumulate) const {
  named("index_put_", [&] {
    for (const TensorIndex& item : indices) {
      if (item.is_tensor() && !is_mask(item.tensor())) check_index_dtype(item.tensor());
    }
    const Selection selection(*this, indices);
    if (selection.is_view()) check_same_dtype("self", *this, "values", values);
    selection.write(values, accumulate);
  });
  return self();
}

Tensor& Tensor::index_put_(ArrayRef<TensorIndex> indices, const Scalar& value) const {
  named("index_put_", [&] {
    if (const Tensor mask = as_fill_mask(*this, indices); mask.defined())
      return static_cast<void>(masked_fill_(mask, value));
    const Selection selection(*this, indices);
    selection.is_view() ? static_cast<void>(selection.view().fill_(value))
                        : selection.write(scalar_tensor(value, dtype()), false);
  });
  return self();
}

Tensor Tensor::index_put(ArrayRef<TensorIndex> indices, const Tensor& values, bool accumulate) const {
  const detail::AutocastAs cast(AutocastClass::Widest, {this, &values});
  return cast(*this).clone().index_put_(indices, cast(values), accumulate);
}

Tensor Tensor::masked_select(const Tensor& mask) const {
  return named("masked_select", [&] {
    TENON_CHECK(mask.dtype() == kBool, "the mask must be a bool tensor, got {}", mask.dtype());
    const DimVector both = broadcast_shapes(sizes(), mask.sizes());
    return expand(both).index({mask.expand(both)});
  });
}

}  // namespace tenon
