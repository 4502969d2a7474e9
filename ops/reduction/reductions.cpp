// The reductions that have kernels: sums and extremes.

#include "ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

using Reduce = Op<Tensor(const Tensor&, IntArrayRef, bool)>;
using Locate = Op<Tensor(const Tensor&, int64_t)>;

TensorSpec extreme_shape(const Tensor& self, IntArrayRef dims, bool keepdim) {
  const auto reduced = dim_mask(dims, self.dim());
  for (int64_t d = 0; d < self.dim(); ++d) {
    TENON_CHECK(!reduced[d] || self.size(d) > 0,
                "dimension {} of shape {} has size 0, so there is no element to choose", d, self.sizes());
  }
  return {.sizes = reduced_sizes(self.sizes(), dims, keepdim), .dtype = self.dtype()};
}

TensorSpec position_shape(const Tensor& self, int64_t dim) {
  return {.sizes = extreme_shape(self, dim, true).sizes, .dtype = kInt64};
}

void declare_extreme(Reduce& value, Locate& position, const std::string& name) {
  value.declare({
      .name = "tenon::a" + name,
      .arguments = {"self", "dim", "keepdim"},
      .shape = extreme_shape,
      .gradient =
          [](Recorder& recorder, const Tensor& self, IntArrayRef dims, bool /*keepdim*/) {
            return [x = recorder.save(self), y = recorder.save_output(),
                    dims = DimVector(dims)](BackwardPass& pass) {
              const DimVector kept = reduced_sizes(pass.input_sizes(0), dims, true);
              // As in PyTorch, a NaN takes the gradient of max(), and spreads over that of amax(dim).
              Tensor chosen = pass[x] == pass[y].reshape(kept);
              if (dims.empty()) chosen = logical_or(chosen, pass[x].isnan());
              pass.set(0, pass.grad().reshape(kept) / chosen.sum(dims, true) * chosen);
            };
          },
  });
  // The reduced dimension stays, with size 1, which is the form that gather takes.
  declare_not_differentiable(position, "tenon::arg" + name, {"self", "dim"}, position_shape, nullptr);
}

Tensor position_of(const char* name, const Locate& locate, const Tensor& self, std::optional<int64_t> dim,
                   bool keepdim) {
  TENON_CHECK(self.dtype() != kBool, "{}: this operator is not defined for bools", name);
  if (!dim) return locate(self.detach().flatten(), 0).view(reduced_sizes(self.sizes(), {}, keepdim));
  return keepdim ? locate(self, *dim) : locate(self, *dim).squeeze(*dim);
}

}  // namespace

void declare_reductions() {
  op::sum.declare({
      .name = "tenon::sum",
      .arguments = {"self", "dim", "keepdim"},
      .traits = {.autocast = AutocastClass::Float32},
      .shape =
          [](const Tensor& self, IntArrayRef dims, bool keepdim) {
            return TensorSpec{.sizes = reduced_sizes(self.sizes(), dims, keepdim),
                              .dtype = self.is_floating_point() ? self.dtype() : kInt64};
          },
      .gradient =
          [](Recorder& /*recorder*/, const Tensor& self, IntArrayRef dims, bool /*keepdim*/) {
            return [kept = reduced_sizes(self.sizes(), dims, true)](BackwardPass& pass) {
              pass.set(0, pass.grad().reshape(kept).expand(pass.input_sizes(0)));
            };
          },
  });
  declare_extreme(op::amax, op::argmax, "max");
  declare_extreme(op::amin, op::argmin, "min");
}

Tensor Tensor::sum(std::optional<Dtype> dtype) const { return sum(std::nullopt, false, dtype); }

Tensor Tensor::sum(OptionalIntArrayRef dim, bool keepdim, std::optional<Dtype> dtype) const {
  return dtype ? op::sum(to(*dtype), dim, keepdim).to(*dtype) : op::sum(*this, dim, keepdim);
}

Tensor Tensor::sum_to_size(IntArrayRef size) const {
  TENON_CHECK(detail::broadcasts_to(size, sizes()),
              "sum_to_size: the requested shape {} does not broadcast to {}, the shape of the tensor", size,
              sizes());
  const int64_t added = dim() - std::ssize(size);
  DimVector dims;
  for (int64_t d = 0; d < dim(); ++d) {
    if (d < added || size[d - added] != sizes()[d]) dims.push_back(d);
  }
  if (dims.empty()) return *this;
  const Tensor total = sum(dims);
  return total.sizes() == size ? total : total.view(size);
}

#define TENON_DEFINE_EXTREME(name, pairwise)                                                                 \
  Tensor Tensor::name() const {                                                                              \
    return named(#name, [this] { return a##name(); });                                                       \
  }                                                                                                          \
  Tensor Tensor::name(const Tensor& other) const { return pairwise(other); }                                 \
  std::tuple<Tensor, Tensor> Tensor::name(int64_t dim, bool keepdim) const {                                 \
    return values_and_indices(*this, dim, named(#name, [&] { return op::arg##name(*this, dim); }), keepdim); \
  }                                                                                                          \
  Tensor Tensor::a##name(IntArrayRef dim, bool keepdim) const { return op::a##name(*this, dim, keepdim); }   \
  Tensor Tensor::arg##name(std::optional<int64_t> dim, bool keepdim) const {                                 \
    return position_of("arg" #name, op::arg##name, *this, dim, keepdim);                                     \
  }
TENON_DEFINE_EXTREME(max, maximum)
TENON_DEFINE_EXTREME(min, minimum)

}  // namespace tenon
