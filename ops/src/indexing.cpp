#include "tenon/indexing.h"

#include <algorithm>

#include "rules.h"

namespace tenon {

using indexing::TensorIndex;

TensorIndex::TensorIndex(const char* ellipsis) : TensorIndex(Ellipsis) {
  TENON_CHECK(ellipsis != nullptr && std::string_view(ellipsis) == "...",
              "index: the only string index is \"...\"");
}

Tensor Tensor::index(std::initializer_list<TensorIndex> indices) const {
  return index(ArrayRef<TensorIndex>(indices));
}

Tensor Tensor::index(ArrayRef<TensorIndex> indices) const try {
  const int64_t consumed =
      std::ranges::count_if(indices, [](const auto& i) { return i.is_integer() || i.is_slice(); });
  TENON_CHECK(consumed <= dim(), "{} indices are too many for shape {}", consumed, sizes());
  TENON_CHECK(std::ranges::count_if(indices, &TensorIndex::is_ellipsis) <= 1,
              "there can be only one ellipsis");
  Tensor result = *this;
  int64_t d = 0;
  for (const TensorIndex& item : indices) {
    if (item.is_integer()) {
      result = result.select(d, item.integer());
    } else if (item.is_slice()) {
      result = result.slice(d++, item.slice().start(), item.slice().stop(), item.slice().step());
    } else if (item.is_none()) {
      result = result.unsqueeze(d++);
    } else {
      d += dim() - consumed;
    }
  }
  return result.is_same(*this) ? view(sizes()) : result;
} catch (...) {
  detail::rethrow_in("index");
}

Tensor& Tensor::index_put_(ArrayRef<TensorIndex> indices, const Tensor& values) const try {
  const Tensor target = index(indices);
  Tensor source = values;
  while (source.dim() > target.dim() && source.size(0) == 1) source = source.squeeze(0);
  target.copy_(source);
  return self();
} catch (...) {
  detail::rethrow_in("index_put_");
}

Tensor& Tensor::index_put_(ArrayRef<TensorIndex> indices, const Scalar& value) const {
  named("index_put_", [&] { index(indices).fill_(value); });
  return self();
}

}  // namespace tenon
