#include "views.h"

#include <algorithm>

#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"

namespace tenon::onnx {
namespace {

std::string_view kind_of(const View& view) { return view.op.record().label; }

struct Run {
  int64_t dim;
  int64_t start;
  int64_t end;
};

// The positions that `select`, a `slice` with step 1, or one piece of a split takes.
Run run_of(const View& view) {
  const bool is_split = kind_of(view) == "split_with_sizes";
  const int64_t dim = detail::wrap_dim(view.arguments[is_split ? 2 : 1].toInt(), std::ssize(view.base.sizes));
  const int64_t size = view.base.sizes[dim];
  int64_t start = 0;
  if (is_split) {
    const auto& lengths = *view.arguments[1].get_if<std::vector<int64_t>>();
    for (size_t i = 0; i < view.piece; ++i) start += lengths[i];
  } else {
    start = view.arguments[2].toInt();
    start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size);
  }
  return {dim, start, start + (kind_of(view) == "select" ? 1 : view.result.sizes[dim])};
}

DimVector permutation_of(const View& view) {
  DimVector order(view.arguments[1].toIntVector());
  for (int64_t& dim : order) dim = detail::wrap_dim(dim, std::ssize(order));
  return order;
}

Wire gather_strided(Graph& g, Wire base, IntArrayRef sizes, IntArrayRef strides, int64_t offset) {
  Wire positions = g.number(offset);
  for (size_t d = 0; d < sizes.size(); ++d) {
    const Wire along = g.with("Mul", g.range(sizes[d]), strides[d]);
    positions = g.add("Add", {g.add("Unsqueeze", {positions, g.integers(-1)}), along});
  }
  return g.gather(g.reshape(base, {-1}), 0, positions);
}

Wire read_memory(Graph& g, const View& view, Wire base) {
  const TensorSpec& owner = view.base;
  const int64_t elements = detail::checked_numel(owner.sizes);
  const int64_t offset = view.result.storage_offset - owner.storage_offset;
  TENON_CHECK(detail::checked_extent(owner.sizes, owner.strides) == elements &&
                  !detail::may_overlap_itself(owner.sizes, owner.strides) && offset >= 0 &&
                  offset + detail::checked_extent(view.result.sizes, view.result.strides) <= elements,
              "as_strided: the view may reach memory outside its base of shape {}; clone the base first",
              owner.sizes);
  DimVector order = detail::memory_order(owner.sizes, owner.strides);
  std::ranges::reverse(order);
  const bool is_contiguous =
      detail::same_strides(owner.sizes, owner.strides, detail::contiguous_strides(owner.sizes));
  return gather_strided(g, is_contiguous ? base : g.transpose(base, order), view.result.sizes,
                        view.result.strides, offset);
}

}  // namespace

Wire read_view(Graph& g, const View& view, Wire base) {
  const std::string_view kind = kind_of(view);
  const auto integer = [&](size_t i) { return view.arguments[i].toInt(); };
  if (kind == "view")
    return g.idle_if(IntArrayRef(view.base.sizes) == view.result.sizes, g.reshape(base, view.result.sizes));
  if (kind == "permute") return g.transpose(base, permutation_of(view));
  if (kind == "expand") return g.expand(base, view.base.sizes, view.result.sizes);
  // These two keep their arguments as given, since ONNX also counts from the end and clamps.
  if (kind == "select") return g.gather(base, integer(1), g.number(integer(2)));
  if (kind == "slice") {
    const bool is_whole = integer(2) == 0 && integer(3) == INT64_MAX && integer(4) == 1;
    return g.idle_if(is_whole, g.slice(base, integer(1), integer(2), integer(3), integer(4)));
  }
  if (kind == "split_with_sizes") {
    const Run run = run_of(view);
    return g.slice(base, run.dim, run.start, run.end);
  }
  if (kind == "as_strided") return read_memory(g, view, base);
  // Any other view shows which elements it takes when it is applied to a contiguous stand-in.
  std::vector<Value> arguments = view.arguments.vec();
  arguments[0] = detail::allocate(view.base.sizes, view.base.dtype, kMeta);
  const Tensor taken = view.op.call(arguments)[view.piece];
  return gather_strided(g, base, taken.sizes(), taken.strides(), taken.storage_offset());
}

bool can_rebuild_base(const View& view) {
  const std::string_view kind = kind_of(view);
  if (kind == "slice") return view.arguments[4].toInt() == 1;
  return kind == "view" || kind == "permute" || kind == "select" || kind == "split_with_sizes";
}

Wire rebuild_base(Graph& g, const View& view, Wire base, Wire part) {
  const std::string_view kind = kind_of(view);
  if (kind == "view") return g.reshape(part, view.base.sizes);
  if (kind == "permute") {
    const DimVector order = permutation_of(view);
    DimVector inverse = order;
    for (int64_t d = 0; d < std::ssize(order); ++d) inverse[order[d]] = d;
    return g.transpose(part, inverse);
  }
  const auto [dim, start, end] = run_of(view);
  if (kind == "select") part = g.add("Unsqueeze", {part, g.integers(dim)});
  const Wire before = g.slice(base, dim, 0, start);
  return g.concat({before, part, g.slice(base, dim, end, INT64_MAX)}, dim);
}

}  // namespace tenon::onnx
