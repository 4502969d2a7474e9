// Copies that repeat, reorder or blank elements.

#include <algorithm>

#include "ops.h"
#include "ops/ordering/ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

constinit op::UnaryWith<IntArrayRef> repeat_op;
constinit op::UnaryWith<IntArrayRef, IntArrayRef> roll_op;
constinit op::UnaryWith<int64_t> tril_op, triu_op, pixel_shuffle_op, pixel_unshuffle_op;
constinit op::UnaryWith<int64_t, int64_t> repeat_interleave_op;

int64_t checked_product(int64_t a, int64_t b) { return detail::checked_numel({a, b}); }

Tensor copied_as(const Tensor& view, IntArrayRef sizes) {
  return view.clone(MemoryFormat::Contiguous).view(sizes);
}

Tensor repeat_reference(const Tensor& self, IntArrayRef repeats) {
  const int64_t added = std::ssize(repeats) - self.dim();
  TENON_CHECK(added >= 0, "needs a repeat count for each dimension of shape {}, got {}", self.sizes(),
              repeats);
  DimVector spaced;
  DimVector tiled;
  DimVector merged;
  for (int64_t d = 0; d < std::ssize(repeats); ++d) {
    const int64_t size = d < added ? 1 : self.size(d - added);
    spaced.append({1, size});
    tiled.append({repeats[d], size});
    merged.push_back(checked_product(repeats[d], size));
  }
  return copied_as(self.view(spaced).expand(tiled), merged);
}

Tensor repeat_interleave_reference(const Tensor& self, int64_t repeats, int64_t dim) {
  TENON_CHECK(self.dim() > 0, "a tensor with 0 dimensions has no dimension {}", dim);
  dim = wrap_dim(dim, self.dim());
  DimVector sizes = self.sizes();
  DimVector tiled = sizes;
  tiled.insert(dim + 1, repeats);
  sizes[dim] = checked_product(sizes[dim], repeats);
  return copied_as(self.unsqueeze(dim + 1).expand(tiled), sizes);
}

void check_output_size(std::optional<int64_t> stated, int64_t actual) {
  TENON_CHECK(stated.value_or(actual) == actual, "output_size is {}, but the repeats add up to {}", *stated,
              actual);
}

Tensor repeated_indices(const Tensor& repeats, std::optional<int64_t> output_size) {
  TENON_CHECK(repeats.dim() == 1 && (repeats.dtype() == kInt64 || repeats.dtype() == kInt32),
              "the repeats must be a vector of int64 or int32, got {} of shape {}", repeats.dtype(),
              repeats.sizes());
  if (repeats.numel() == 0) return repeats.clone();
  const Tensor ends = repeats.cumsum(0);
  if (has_values(repeats) || !output_size) {
    TENON_CHECK(repeats.min().item<int64_t>() >= 0, "the repeats must not be negative, got {}",
                repeats.min().item());
    check_output_size(output_size, ends[-1].item<int64_t>());
    output_size = ends[-1].item<int64_t>();
  }
  return op::searchsorted(ends, arange(*output_size, ends.options()), true).to(repeats.dtype());
}

Tensor flip_reference(const Tensor& self, IntArrayRef dims) {
  Tensor flipped = self;
  for (const int64_t dim : dims) {
    if (length_of(self, dim) > 1)
      flipped = flipped.index_select(dim, arange(self.size(dim) - 1, -1, -1, self.device()));
  }
  return flipped;
}

Tensor roll_reference(const Tensor& self, IntArrayRef shifts, IntArrayRef dims) {
  if (dims.empty() && shifts.size() == 1) return roll_reference(self.flatten(), shifts, 0).view(self.sizes());
  TENON_CHECK(!shifts.empty() && shifts.size() == dims.size(),
              "needs one shift for each dimension, got shifts {} and dimensions {}", shifts, dims);
  if (self.numel() == 0) return self.clone();
  Tensor rolled = self;
  for (size_t i = 0; i < dims.size(); ++i) {
    const int64_t size = self.size(dims[i]);
    const int64_t wrapped = (shifts[i] % size + size) % size;
    const std::vector<Tensor> parts = rolled.split_with_sizes({size - wrapped, wrapped}, dims[i]);
    rolled = cat({parts[1], parts[0]}, dims[i]);
  }
  return rolled;
}

template <bool kLower>
Tensor triangle_reference(const Tensor& self, int64_t diagonal) {
  TENON_CHECK(self.dim() >= 2, "needs a matrix or a batch of them, got shape {}", self.sizes());
  const Tensor columns = arange(self.size(-1), self.device());
  const Tensor limits =
      arange(self.size(-2), self.device()).unsqueeze(1) + std::clamp(diagonal, -self.size(-2), self.size(-1));
  return self.masked_fill(kLower ? columns > limits : columns < limits, 0);
}

// Between [..., C, r, r, H, W] and [..., C, H, r, W, r].
template <bool kSpreads>
Tensor shuffle_reference(const Tensor& self, int64_t r) {
  TENON_CHECK(self.dim() >= 3, "needs [..., C, H, W], got shape {}", self.sizes());
  TENON_CHECK(r > 0, "the factor must be positive, got {}", r);
  const int64_t area = checked_product(r, r);
  TENON_CHECK(kSpreads ? self.size(-3) % area == 0 : self.size(-2) % r == 0 && self.size(-1) % r == 0,
              "the {} of shape {} must be multiples of {}", kSpreads ? "channels" : "height and width",
              self.sizes(), kSpreads ? area : r);
  const Tensor moved = kSpreads ? self.unflatten(-3, {self.size(-3) / area, r, r}).movedim({-4, -3}, {-3, -1})
                                : self.unflatten(-2, {self.size(-2) / r, r})
                                      .unflatten(-1, {self.size(-1) / r, r})
                                      .movedim({-3, -1}, {-4, -3});
  const bool channels_last = self.suggest_memory_format() == MemoryFormat::ChannelsLast;
  // One copy, in the order of the result's memory. Its channels are one dimension of `moved`, or three.
  const DimVector channels = kSpreads ? DimVector{1} : DimVector{1, 2, 3};
  const DimVector last = kSpreads ? DimVector{5} : DimVector{3, 4, 5};
  const Tensor dense =
      channels_last ? moved.movedim(channels, last).clone(MemoryFormat::Contiguous).movedim(last, channels)
                    : moved.clone(MemoryFormat::Contiguous);
  return kSpreads ? dense.flatten(-2).flatten(-3, -2) : dense.flatten(-5, -3);
}

}  // namespace

void declare_rearrangements() {
  declare_composed(repeat_op, "tenon::repeat", {"self", "repeats"}, repeat_reference);
  declare_composed(repeat_interleave_op, "tenon::repeat_interleave", {"self", "repeats", "dim"},
                   repeat_interleave_reference);
  declare_composed(roll_op, "tenon::roll", {"self", "shifts", "dims"}, roll_reference);
  declare_composed(tril_op, "tenon::tril", {"self", "diagonal"}, triangle_reference<true>);
  declare_composed(triu_op, "tenon::triu", {"self", "diagonal"}, triangle_reference<false>);
  declare_composed(pixel_shuffle_op, "tenon::pixel_shuffle", {"self", "upscale_factor"},
                   shuffle_reference<true>);
  declare_composed(pixel_unshuffle_op, "tenon::pixel_unshuffle", {"self", "downscale_factor"},
                   shuffle_reference<false>);
  op::flip.declare({
      .name = "tenon::flip",
      .arguments = {"self", "dims"},
      .shape =
          [](const Tensor& self, IntArrayRef dims) {
            dim_mask(dims, self.dim());
            return TensorSpec::like(self);
          },
      .reference = flip_reference,
      .gradient =
          [](Recorder& /*recorder*/, const Tensor& /*self*/, IntArrayRef dims) {
            return [dims = DimVector(dims)](BackwardPass& pass) { pass.set(0, pass.grad().flip(dims)); };
          },
  });
}

Tensor Tensor::repeat(IntArrayRef repeats) const { return repeat_op(*this, repeats); }
Tensor Tensor::flip(IntArrayRef dims) const { return op::flip(*this, dims); }
Tensor Tensor::roll(IntArrayRef shifts, IntArrayRef dims) const { return roll_op(*this, shifts, dims); }
Tensor Tensor::tril(int64_t diagonal) const { return tril_op(*this, diagonal); }
Tensor Tensor::triu(int64_t diagonal) const { return triu_op(*this, diagonal); }
Tensor& Tensor::tril_(int64_t diagonal) const { return in_place(tril_op, *this, diagonal); }
Tensor& Tensor::triu_(int64_t diagonal) const { return in_place(triu_op, *this, diagonal); }
Tensor pixel_shuffle(const Tensor& self, int64_t upscale_factor) {
  return pixel_shuffle_op(self, upscale_factor);
}
Tensor pixel_unshuffle(const Tensor& self, int64_t downscale_factor) {
  return pixel_unshuffle_op(self, downscale_factor);
}

Tensor Tensor::repeat_interleave(int64_t repeats, std::optional<int64_t> dim,
                                 std::optional<int64_t> output_size) const {
  Tensor result = repeat_interleave_op(dim ? *this : flatten(), repeats, dim.value_or(0));
  named("repeat_interleave", [&] { check_output_size(output_size, result.size(dim.value_or(0))); });
  return result;
}

Tensor Tensor::repeat_interleave(const Tensor& repeats, std::optional<int64_t> dim,
                                 std::optional<int64_t> output_size) const {
  return named("repeat_interleave", [&] {
    const Tensor slices = dim ? *this : flatten();
    const int64_t count = slices.size(dim.value_or(0));
    TENON_CHECK(repeats.dim() <= 1 && (repeats.numel() == 1 || repeats.numel() == count),
                "repeats must hold one count, or one count for each of the {} slices to repeat, got shape {}",
                count, repeats.sizes());
    return slices.index_select(dim.value_or(0), repeated_indices(repeats.expand({count}), output_size));
  });
}

Tensor repeat_interleave(const Tensor& repeats, std::optional<int64_t> output_size) {
  return named("repeat_interleave", [&] { return repeated_indices(repeats, output_size); });
}

}  // namespace tenon
