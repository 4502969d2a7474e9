// Joining and padding. Each is a few strided copies, which every back end has, so none needs a kernel.

#include <algorithm>

#include "ops.h"
#include "ops/support/transform_rules.h"

namespace tenon {
namespace {

constinit Op<Tensor(TensorList, int64_t)> cat_op;
constinit Op<Tensor(const Tensor&, IntArrayRef, const Scalar&)> pad_op;

// As in PyTorch, a tensor of shape [0] joins any other, so that a loop can start from one.
bool joins_any(const Tensor& tensor) { return tensor.sizes() == IntArrayRef{0}; }

TensorSpec cat_shape(TensorList tensors, int64_t dim) {
  TENON_CHECK(!tensors.empty(), "needs at least one tensor");
  const Tensor* found = std::ranges::find_if_not(tensors, joins_any);
  const Tensor& model = found == tensors.end() ? tensors[0] : *found;
  TENON_CHECK(model.dim() > 0, "0-dimensional tensors cannot be concatenated; use stack");
  dim = wrap_dim(dim, model.dim());
  DimVector sizes = model.sizes();
  int64_t total = 0;
  Dtype dtype = model.dtype();
  MemoryFormat format = model.suggest_memory_format();
  for (const Tensor& tensor : tensors) {
    dtype = promote_types(dtype, tensor.dtype());
    if (joins_any(tensor)) continue;
    if (tensor.dim() == model.dim()) sizes[dim] = tensor.size(dim);
    TENON_CHECK(tensor.sizes() == sizes,
                "the tensors must have the same shape except in the concatenated dimension, but shapes {} "
                "and {} differ outside dimension {}",
                model.sizes(), tensor.sizes(), dim);
    total += sizes[dim];
    if (tensor.suggest_memory_format() != format) format = MemoryFormat::Contiguous;
  }
  sizes[dim] = total;
  return spec_in_format(sizes, dtype, format);
}

Tensor cat_reference(TensorList tensors, int64_t dim) {
  const TensorSpec spec = cat_shape(tensors, dim);
  Tensor joined = empty_strided(spec.sizes, spec.strides, tensors[0].options().dtype(spec.dtype));
  int64_t start = 0;
  for (const Tensor& tensor : tensors) {
    if (joins_any(tensor)) continue;
    joined.narrow(dim, start, tensor.size(dim)).copy_(tensor);
    start += tensor.size(dim);
  }
  return joined;
}

Backward cat_gradient(Recorder& /*recorder*/, TensorList tensors, int64_t dim) {
  std::vector<int64_t> lengths;
  for (const Tensor& tensor : tensors) lengths.push_back(joins_any(tensor) ? 0 : tensor.size(dim));
  return [lengths, dim](BackwardPass& pass) {
    const std::vector<Tensor> pieces = pass.grad().split_with_sizes(lengths, dim);
    for (size_t i = 0; i < pieces.size(); ++i) {
      if (pass.needs(i)) pass.set(i, lengths[i] == 0 ? pieces[i].reshape(pass.input_sizes(i)) : pieces[i]);
    }
  };
}

TensorSpec pad_shape(const Tensor& self, IntArrayRef pad, const Scalar& /*value*/) {
  TENON_CHECK(pad.size() % 2 == 0 && std::ssize(pad) <= 2 * self.dim(),
              "the padding must be (before, after) pairs, at most one for each dimension of shape {}, got {}",
              self.sizes(), pad);
  DimVector sizes = self.sizes();
  for (size_t i = 0; i < pad.size(); i += 2) {
    int64_t& size = sizes[sizes.size() - 1 - i / 2];
    TENON_CHECK(pad[i] >= -size && pad[i + 1] >= -size - std::min<int64_t>(pad[i], 0),
                "the negative padding {} crops more elements than shape {} has", pad, self.sizes());
    size += pad[i] + pad[i + 1];
  }
  return spec_in_format(sizes, self.dtype(), self.suggest_memory_format());
}

Tensor pad_reference(const Tensor& self, IntArrayRef pad, const Scalar& value) {
  Tensor padded = empty(pad_shape(self, pad, value).sizes, self.options(), self.suggest_memory_format());
  if (std::ranges::any_of(pad, [](int64_t amount) { return amount > 0; })) padded.fill_(value);
  const auto inner = [&](Tensor tensor, int64_t sign) {
    for (int64_t i = 0; i < std::ssize(pad); i += 2) {
      const int64_t dim = -1 - i / 2;
      tensor = tensor.slice(dim, std::max<int64_t>(sign * pad[i], 0),
                            tensor.size(dim) - std::max<int64_t>(sign * pad[i + 1], 0));
    }
    return tensor;
  };
  inner(padded, 1).copy_(inner(self, -1));
  return padded;
}

}  // namespace

void declare_copies() {
  cat_op.declare({
      .name = "tenon::cat",
      .arguments = {"tensors", "dim"},
      .shape = cat_shape,
      .reference = cat_reference,
      .gradient = cat_gradient,
  });
  pad_op.declare({
      .name = "tenon::constant_pad_nd",
      .arguments = {"self", "pad", "value"},
      .shape = pad_shape,
      .reference = pad_reference,
      .gradient =
          [](Recorder& /*recorder*/, const Tensor& /*self*/, IntArrayRef pad, const Scalar& /*value*/) {
            DimVector opposite = pad;
            for (int64_t& amount : opposite) amount = -amount;
            return [opposite](BackwardPass& pass) { pass.set(0, constant_pad_nd(pass.grad(), opposite)); };
          },
  });

  cat_op.add_batch_rule([](const Batch& batch, TensorList tensors, int64_t dim) {
    if (std::ranges::any_of(tensors, joins_any)) return Tensor();
    std::vector<Tensor> batches;
    for (const Tensor& tensor : tensors) batches.push_back(batch.stacked(tensor));
    return cat_op(batches, behind_batch(dim));
  });
  cat_op.add_tangent_rule([](const Tangents& tangents, TensorList tensors, int64_t dim) {
    std::vector<Tensor> pieces;
    for (const Tensor& tensor : tensors) pieces.push_back(tangents.or_zeros(tensor));
    return cat_op(pieces, dim);
  });
  pad_op.add_batch_rule([](const Batch& batch, const Tensor& self, IntArrayRef pad, const Scalar& value) {
    return pad_op(batch.stacked(self), pad, value);
  });
  pad_op.add_tangent_rule([](const Tangents& tangents, const Tensor& self, IntArrayRef pad,
                             const Scalar& /*value*/) { return pad_op(tangents.of(self), pad, 0); });
}

Tensor cat(TensorList tensors, int64_t dim) { return cat_op(tensors, dim); }

Tensor stack(TensorList tensors, int64_t dim) {
  return named("stack", [&] {
    std::vector<Tensor> slices;
    for (const Tensor& tensor : tensors) {
      TENON_CHECK(tensor.sizes() == tensors[0].sizes(),
                  "the tensors must all have the same shape, got {} and {}", tensors[0].sizes(),
                  tensor.sizes());
      slices.push_back(tensor.unsqueeze(dim));
    }
    return cat(slices, dim);
  });
}

Tensor constant_pad_nd(const Tensor& self, IntArrayRef pad, const Scalar& value) {
  return pad_op(self, pad, value);
}

Tensor pad_sequence(TensorList sequences, bool batch_first, double padding_value,
                    std::string_view padding_side) {
  return named("pad_sequence", [&] {
    TENON_CHECK(!sequences.empty(), "needs at least one sequence");
    TENON_CHECK(padding_side == "right" || padding_side == "left",
                R"(padding_side must be "right" or "left", got "{}")", padding_side);
    Scalar(padding_value).check_fits(sequences[0].dtype());
    int64_t longest = 0;
    for (const Tensor& sequence : sequences) longest = std::max(longest, sequence.size(0));
    std::vector<Tensor> padded;
    for (const Tensor& sequence : sequences) {
      const DimVector sizes = with_size(sequences[0].sizes(), 0, sequence.size(0));
      DimVector pad(2 * sizes.size(), 0);
      pad[pad.size() - (padding_side == "left" ? 2 : 1)] = longest - sequence.size(0);
      padded.push_back(constant_pad_nd(sequence.to(sequences[0]).expand(sizes), pad, padding_value));
    }
    return stack(padded, batch_first ? 0 : 1);
  });
}

}  // namespace tenon
