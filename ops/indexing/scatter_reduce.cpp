// Scatters that combine the values that meet in one place.

#include "autograd/src/call/autocasting.h"
#include "few_elements.h"
#include "ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

constinit op::UnaryWith<int64_t, const Tensor&, const Tensor&, const std::string&, bool> scatter_reduce_op;

using Combine = Tensor (*)(const Tensor&, const Tensor&);

// Sorting by index makes the values that meet neighbours, and a scan by doubling combines each run of them.
// Scattering the runs in order leaves the last of each, which has taken in all the others.
Tensor scatter_combined(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                        bool include_self, Combine combine) {
  if (index.numel() == 0) return self.scatter_add(dim, index, src);
  if (self.dim() == 0) return scatter_combined(self.view({1}), 0, index, src, include_self, combine).view({});
  if (index.dim() == 0) return scatter_combined(self, 0, index.view({1}), src, include_self, combine);
  const auto [places, order] = index.sort(dim);
  Tensor values = src.gather(dim, order);
  const int64_t length = index.size(dim);
  const Tensor position = arange(length, index.device()).expand_as(index.movedim(dim, -1)).movedim(-1, dim);
  for (int64_t distance = 1; distance < length; distance *= 2) {
    const Tensor in_run = (places.roll(distance, dim) == places) & (position >= distance);
    // The 1 keeps another run's NaN out of the gradient.
    values = where(in_run, combine(values, values.roll(distance, dim).masked_fill(~in_run, 1)), values);
  }
  if (include_self) values = combine(values, self.gather(dim, places));
  const Tensor ends_run = (places.roll(-1, dim) != places) | (position == length - 1);
  return self.scatter(dim, places, where(ends_run, values, values.detach()));
}

// All the values that equal the extreme share its gradient. As in PyTorch, an element of `self` is counted
// among them even where it was left out.
Backward extreme_gradient(Recorder& recorder, const Tensor& self, int64_t dim, const Tensor& index,
                          const Tensor& src, bool include_self) {
  return [self = recorder.save(self), index = recorder.save(index), src = recorder.save(src),
          result = recorder.save_output(), dim, include_self](BackwardPass& pass) {
    const Tensor places = pass[index];
    TENON_CHECK(places.sizes() == pass[src].sizes(),
                "the gradient can be computed only if the index has the shape of src, got shapes {} and {}",
                places.sizes(), pass[src].sizes());
    const Tensor self_wins = (pass[self] == pass[result]).to(pass.grad().dtype());
    const Tensor src_wins = (pass[src] == pass[result].gather(dim, places)).to(pass.grad().dtype());
    const Tensor share = pass.grad() / self_wins.scatter_add(dim, places, src_wins);
    if (pass.needs(0))
      pass.set(0, include_self ? share * self_wins : (share * self_wins).scatter(dim, places, 0));
    if (pass.needs(2)) pass.set(2, src_wins * share.gather(dim, places));
  };
}

template <Combine kCombine>
void declare_extreme(decltype(op::scatter_max)& handle, const char* name) {
  handle.declare({
      .name = name,
      .arguments = {"self", "dim", "index", "src", "include_self"},
      .shape = [](const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                  bool /*include_self*/) { return scatter_shape(self, dim, index, src); },
      .reference = [](const auto&... arguments) { return scatter_combined(arguments..., kCombine); },
      .gradient = extreme_gradient,
  });
}

// The elements of `src` that `index` has a place for.
Tensor part_read(Tensor src, const Tensor& index) {
  if (index.numel() == 0) return src.flatten().slice(0, 0, 0).view(index.sizes());
  for (int64_t d = 0; d < src.dim(); ++d) src = src.narrow(d, 0, length_of(index, d));
  return src.reshape(index.sizes());
}

Tensor scatter_reduce_reference(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                                const std::string& reduce, bool include_self) {
  scatter_shape(self, dim, index, src);
  if (reduce == "amax" || reduce == "max")
    return op::scatter_max(self, dim, index, part_read(src, index), include_self);
  if (reduce == "amin" || reduce == "min")
    return op::scatter_min(self, dim, index, part_read(src, index), include_self);
  if (reduce == "prod")
    return scatter_combined(widen(self), dim, index, widen(src), include_self, mul).to(self.dtype());
  TENON_CHECK(reduce == "sum" || reduce == "mean",
              R"(reduce must be "sum", "prod", "mean", "amax" or "amin", got "{}")", reduce);
  const Tensor sums =
      widen(include_self ? self : self.scatter(dim, index, 0)).scatter_add(dim, index, widen(src));
  if (reduce == "sum") return sums.to(self.dtype());
  const Tensor counts = self.new_full(self.sizes(), include_self, kInt64)
                            .scatter_add_(dim, index, ones_like(index, kInt64))
                            .clamp_min_(1);
  return (self.is_floating_point() ? sums / counts : sums.floor_divide(counts)).to(self.dtype());
}

std::string_view reduction_for(std::string_view reduce) {
  TENON_CHECK(reduce == "add" || reduce == "multiply",
              R"(scatter: reduce must be "add" or "multiply", got "{}")", reduce);
  return reduce == "add" ? "sum" : "prod";
}

}  // namespace

void declare_scatter_reduce() {
  declare_extreme<maximum>(op::scatter_max, "tenon::scatter_max");
  declare_extreme<minimum>(op::scatter_min, "tenon::scatter_min");
  declare_composed(scatter_reduce_op, "tenon::scatter_reduce",
                   {"self", "dim", "index", "src", "reduce", "include_self"}, scatter_reduce_reference);
}

Tensor Tensor::scatter_reduce(int64_t dim, const Tensor& index, const Tensor& src, std::string_view reduce,
                              bool include_self) const {
  return scatter_reduce_op(*this, dim, index, src, std::string(reduce), include_self);
}
Tensor& Tensor::scatter_reduce_(int64_t dim, const Tensor& index, const Tensor& src, std::string_view reduce,
                                bool include_self) const {
  return named("scatter_reduce_", [&]() -> Tensor& {
    const detail::NoAutocast no_autocast;
    scatter_shape(*this, dim, index, src);
    if (!reaches_few(index, *this, dim))
      return copy_(scatter_reduce_op(clone(), dim, index, src, std::string(reduce), include_self));
    const Excerpt excerpt(index, dim);
    const Tensor reduced = scatter_reduce_op(gather(dim, excerpt.places), dim, excerpt.slots,
                                             part_read(src, index), std::string(reduce), include_self);
    if (!reduced.requires_grad()) return scatter_(dim, excerpt.places, reduced);
    // A scatter gives a gradient also to the values that it overwrites.
    const Tensor stays = zeros_like(reduced, kBool).scatter_(dim, excerpt.slots, true);
    return scatter_(dim, excerpt.places, tenon::where(stays, reduced, reduced.detach()));
  });
}

Tensor Tensor::scatter(int64_t dim, const Tensor& index, const Tensor& src, std::string_view reduce) const {
  return scatter_reduce(dim, index, src, reduction_for(reduce));
}
Tensor Tensor::scatter(int64_t dim, const Tensor& index, const Scalar& value, std::string_view reduce) const {
  return scatter(dim, index, new_full({}, value).expand_as(index), reduce);
}
Tensor& Tensor::scatter_(int64_t dim, const Tensor& index, const Tensor& src, std::string_view reduce) const {
  return scatter_reduce_(dim, index, src, reduction_for(reduce));
}
Tensor& Tensor::scatter_(int64_t dim, const Tensor& index, const Scalar& value,
                         std::string_view reduce) const {
  return scatter_(dim, index, new_full({}, value).expand_as(index), reduce);
}

}  // namespace tenon
