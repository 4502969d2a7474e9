#include "tenon/nn/spatial.h"

#include "layer_support.h"

namespace tenon::nn {
namespace {

std::string window_text(Size2d kernel_size, const FoldOptions& options) {
  return message("kernel_size={}, dilation={}, padding={}, stride={}",
                 {brief_text(kernel_size), brief_text(options.dilation), brief_text(options.padding),
                  brief_text(options.stride)});
}

}  // namespace

template <size_t N>
Tensor AdaptiveMaxPoolBase<N>::operator()(const Tensor& input) const {
  return reported(std::get<0>(forward_with_indices(input)));
}

template <size_t N>
std::tuple<Tensor, Tensor> AdaptiveMaxPoolBase<N>::forward_with_indices(const Tensor& input) const {
  return std::array{adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d}[N - 1](input, output_size);
}

template <size_t N>
std::string AdaptiveMaxPoolBase<N>::extra_repr() const {
  return "output_size=" + brief_text(output_size);
}

template struct AdaptiveMaxPoolBase<1>;
template struct AdaptiveMaxPoolBase<2>;
template struct AdaptiveMaxPoolBase<3>;

template <size_t N>
MaxUnpoolBase<N>::MaxUnpoolBase(Size<N> kernel_size, const MaxUnpoolOptions<N>& options)
    : kernel_size(kernel_size), stride(options.stride.value_or(kernel_size)), padding(options.padding) {}

template <size_t N>
Tensor MaxUnpoolBase<N>::operator()(const Tensor& input, const Tensor& indices,
                                    IntArrayRef output_size) const {
  const size_t rank = input.dim();
  TENON_CHECK(
      rank > N && (output_size.empty() || output_size.size() == N || output_size.size() == N + 2),
      "MaxUnpool{}d: the input needs channels and {} spatial dimensions, and the output size must have "
      "{} or {} values, got the output size {} for an input of shape {}",
      N, N, N, N + 2, output_size, input.sizes());
  Size<N> size = 0;
  for (size_t axis = 0; axis < N; ++axis) {
    const int64_t usual =
        (input.sizes()[rank - N + axis] - 1) * stride[axis] + kernel_size[axis] - 2 * padding[axis];
    size[axis] = output_size.empty() ? usual : output_size[output_size.size() - N + axis];
    TENON_CHECK(
        size[axis] > usual - stride[axis] && size[axis] < usual + stride[axis],
        "MaxUnpool{}d: an input of shape {} can give a size from {} to {} in spatial dimension {}, but "
        "the output size {} is outside that range",
        N, input.sizes(), usual - stride[axis] + 1, usual + stride[axis] - 1, axis, output_size);
  }
  if constexpr (N == 3) return reported(max_unpool3d(input, indices, size, stride, padding));
  return reported((N == 1 ? max_unpool1d : max_unpool2d)(input, indices, size));
}

template <size_t N>
std::string MaxUnpoolBase<N>::extra_repr() const {
  return message("kernel_size={}, stride={}, padding={}", {text(kernel_size), text(stride), text(padding)});
}

template struct MaxUnpoolBase<1>;
template struct MaxUnpoolBase<2>;
template struct MaxUnpoolBase<3>;

template <size_t N>
Tensor LPPoolBase<N>::operator()(const Tensor& input) const {
  const Size<N> steps = stride.value_or(kernel_size);
  return reported(std::array{lp_pool1d, lp_pool2d, lp_pool3d}[N - 1](input, norm_type, kernel_size,
                                                                     {IntArrayRef(steps), ceil_mode}));
}

template <size_t N>
std::string LPPoolBase<N>::extra_repr() const {
  return message(
      "norm_type={}, kernel_size={}, stride={}, ceil_mode={}",
      {norm_type, brief_text(kernel_size), stride ? brief_text(*stride) : "None", text(ceil_mode)});
}

template struct LPPoolBase<1>;
template struct LPPoolBase<2>;
template struct LPPoolBase<3>;

template <size_t N>
FractionalMaxPoolBase<N>::FractionalMaxPoolBase(Size<N> kernel_size, const FractionalMaxPoolOptions& options)
    : Configured(options), kernel_size(kernel_size) {
  const size_t given = output_size.size() + output_ratio.size();
  TENON_CHECK(output_size.empty() != output_ratio.empty() && (given == 1 || given == N),
              "FractionalMaxPool{}d: give either output_size or output_ratio, as one number or {}", N, N);
  for (const double ratio : output_ratio) {
    TENON_CHECK(ratio > 0 && ratio < 1, "FractionalMaxPool{}d: output_ratio must lie between 0 and 1, got {}",
                N, ratio);
  }
}

template <size_t N>
Tensor FractionalMaxPoolBase<N>::operator()(const Tensor& input) const {
  return reported(std::get<0>(forward_with_indices(input)));
}

template <size_t N>
std::tuple<Tensor, Tensor> FractionalMaxPoolBase<N>::forward_with_indices(const Tensor& input) const {
  constexpr auto kAxes = static_cast<int64_t>(N);
  TENON_CHECK(
      input.dim() > kAxes && input.is_floating_point(),
      "FractionalMaxPool{}d: the input must be floating point, with channels and {} spatial dimensions, "
      "got {} of shape {}",
      N, N, input.dtype(), input.sizes());
  std::vector<int64_t> size = output_size;
  for (int64_t axis = 0; !output_ratio.empty() && axis < kAxes; ++axis) {
    size.push_back(static_cast<int64_t>(static_cast<double>(input.size(axis - kAxes)) *
                                        output_ratio[axis % output_ratio.size()]));
  }
  const Tensor samples = rand({input.dim() == kAxes + 1 ? 1 : input.size(0), input.size(-1 - kAxes), kAxes},
                              dtype(input.dtype()).device(input.device()));
  return (N == 2 ? fractional_max_pool2d : fractional_max_pool3d)(input, kernel_size, size, samples);
}

template struct FractionalMaxPoolBase<2>;
template struct FractionalMaxPoolBase<3>;

Tensor Unfold::operator()(const Tensor& input) const {
  return reported(im2col(input, kernel_size, dilation, padding, stride));
}
std::string Unfold::extra_repr() const { return window_text(kernel_size, *this); }

Tensor Fold::operator()(const Tensor& input) const {
  return reported(col2im(input, output_size, kernel_size, dilation, padding, stride));
}
std::string Fold::extra_repr() const {
  return message("output_size={}, {}", {brief_text(output_size), window_text(kernel_size, *this)});
}

Tensor LocalResponseNorm::operator()(const Tensor& input) const {
  return reported(local_response_norm(input, size, *this));
}
std::string LocalResponseNorm::extra_repr() const {
  return message("{}, alpha={}, beta={}, k={}", {size, text(alpha), text(beta), text(k)});
}

Tensor ChannelShuffle::operator()(const Tensor& input) const {
  return reported(channel_shuffle(input, groups));
}
std::string ChannelShuffle::extra_repr() const { return "groups=" + text(groups); }

}  // namespace tenon::nn
