#include "tenon/nn/convolution.h"

#include <algorithm>

#include "layer_support.h"
#include "nn/src/module/module_tree.h"
#include "tenon/nn/spatial.h"
#include "tenon/volumes.h"

namespace tenon::nn {
namespace {

bool all_are(IntArrayRef sizes, int64_t value) {
  return std::ranges::count(sizes, value) == std::ssize(sizes);
}

void check_filters(const char* name, int64_t in_channels, int64_t out_channels, IntArrayRef kernel_size,
                   int64_t groups) {
  TENON_CHECK(in_channels > 0 && out_channels > 0 && std::ranges::min(kernel_size) > 0,
              "{}: in_channels, out_channels and kernel_size must be positive, got {}, {} and {}", name,
              in_channels, out_channels, text(kernel_size));
  TENON_CHECK(groups > 0 && in_channels % groups == 0 && out_channels % groups == 0,
              "{}: {} input and {} output channels do not both divide into {} groups", name, in_channels,
              out_channels, groups);
}

Parameter new_filters(int64_t count, int64_t channels, IntArrayRef kernel_size) {
  DimVector sizes = {count, channels};
  sizes.append(kernel_size);
  return Parameter(
      empty(sizes, {}, sizes.size() == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::Contiguous));
}

// What pad takes: both sides of each axis, from the last backwards.
template <size_t N>
DimVector padding_by_side(const ConvBase<N>& conv) {
  DimVector sides;
  for (size_t axis = N; axis-- > 0;) {
    const int64_t total =
        conv.padding.same ? conv.dilation[axis] * (conv.kernel_size[axis] - 1) : 2 * conv.padding[axis];
    sides.append({total / 2, total - total / 2});
  }
  return sides;
}

template <size_t N, class Amount>
Tensor convolve(const ConvBase<N>& conv, const Tensor& input, const Amount& padding) {
  if constexpr (N == 1) {
    return conv1d(input, conv.weight, conv.bias, conv.stride, padding, conv.dilation, conv.groups);
  } else if constexpr (N == 2) {
    return conv2d(input, conv.weight, conv.bias, conv.stride, padding, conv.dilation, conv.groups);
  } else {
    return conv3d(input, conv.weight, conv.bias, conv.stride, padding, conv.dilation, conv.groups);
  }
}

template <size_t N>
Tensor pad_and_convolve(const ConvBase<N>& conv, const Tensor& input) {
  if (conv.padding_mode != "zeros") {
    return convolve(conv, pad(input, padding_by_side(conv), conv.padding_mode), IntArrayRef{0});
  }
  return conv.padding.same ? convolve(conv, input, "same") : convolve(conv, input, IntArrayRef(conv.padding));
}

Tensor laid_out(const Tensor& images, MemoryFormat format) {
  if (images.dim() == 4) return images.to(format);
  return format == MemoryFormat::Contiguous ? images.contiguous() : images.unsqueeze(0).to(format).squeeze(0);
}

template <class Transposed, class Options>
void set_up_transposed(Transposed& conv, const Options& options) {
  const std::string name = message("ConvTranspose{}d", {conv.stride.size()});
  check_filters(name.c_str(), conv.in_channels, conv.out_channels, conv.kernel_size, conv.groups);
  TENON_CHECK(options.padding_mode == "zeros", "{}: padding_mode must be 'zeros', got '{}'", name,
              options.padding_mode);
  conv.weight = new_filters(conv.in_channels, conv.out_channels / conv.groups, conv.kernel_size);
  if (options.bias) conv.bias = Parameter(empty({conv.out_channels}));
  conv.reset_parameters();
}

// The output padding that gives `output_size`, or the module's own if that is empty.
template <class Transposed>
auto output_padding_for(const Transposed& conv, const Tensor& input, IntArrayRef output_size) {
  auto extra = conv.output_padding;
  if (output_size.empty()) return extra;
  const int64_t axes = std::ssize(extra);
  TENON_CHECK(
      input.dim() > axes && (std::ssize(output_size) == axes || std::ssize(output_size) == input.dim()),
      "ConvTranspose{}d: the input needs channels and {} spatial dimensions, and the output size must "
      "have one value for each spatial dimension or for each input dimension, got the output size {} "
      "for an input of shape {}",
      axes, axes, output_size, input.sizes());
  for (int64_t axis = 0; axis < axes; ++axis) {
    const int64_t least = (input.size(axis - axes) - 1) * conv.stride[axis] - 2 * conv.padding[axis] +
                          conv.dilation[axis] * (conv.kernel_size[axis] - 1) + 1;
    extra[axis] = output_size[output_size.size() - axes + axis] - least;
    static constexpr const char* kUnits[] = {"slices", "rows", "columns"};
    TENON_CHECK(extra[axis] >= 0 && extra[axis] < conv.stride[axis],
                "ConvTranspose{}d: an input of shape {} can give from {} to {} {}, but the output size {} "
                "is outside that range",
                axes, input.sizes(), least, least + conv.stride[axis] - 1, kUnits[3 - axes + axis],
                output_size);
  }
  return extra;
}

template <class Transposed>
std::string transposed_text(const Transposed& conv) {
  return message("{}, {}, kernel_size={}, stride={}",
                 {conv.in_channels, conv.out_channels, text(conv.kernel_size), text(conv.stride)}) +
         setting_if(!all_are(conv.padding, 0), "padding", text(conv.padding)) +
         setting_if(!all_are(conv.dilation, 1), "dilation", text(conv.dilation)) +
         setting_if(!all_are(conv.output_padding, 0), "output_padding", text(conv.output_padding)) +
         setting_if(conv.groups != 1, "groups", text(conv.groups)) +
         setting_if(!conv.bias.defined(), "bias", text(false));
}

}  // namespace

MemoryFormat output_format(const Module& convolution, const Tensor& input) {
  if (detail::ModuleAccess::channels_last(convolution)) return MemoryFormat::ChannelsLast;
  return (input.dim() == 3 ? input.detach().unsqueeze(0) : input).suggest_memory_format();
}

template <size_t N>
ConvBase<N>::ConvBase(int64_t in_channels, int64_t out_channels, Size<N> kernel_size,
                      const ConvOptions<N>& options)
    : in_channels(in_channels),
      out_channels(out_channels),
      kernel_size(kernel_size),
      stride(options.stride),
      padding(options.padding),
      dilation(options.dilation),
      groups(options.groups),
      padding_mode(options.padding_mode) {
  const char* name = std::array{"Conv1d", "Conv2d", "Conv3d"}[N - 1];
  check_filters(name, in_channels, out_channels, kernel_size, groups);
  TENON_CHECK(!padding.same || all_are(stride, 1), "{}: padding 'same' needs stride 1, got {}", name,
              text(stride));
  TENON_CHECK(padding_mode == "zeros" || padding_mode == "reflect" || padding_mode == "replicate" ||
                  padding_mode == "circular",
              "{}: padding_mode must be 'zeros', 'reflect', 'replicate' or 'circular', got '{}'", name,
              padding_mode);
  weight = new_filters(out_channels, in_channels / groups, kernel_size);
  if (options.bias) bias = Parameter(empty({out_channels}));
  reset_parameters();
}

template <size_t N>
Tensor ConvBase<N>::operator()(const Tensor& input) const {
  const Tensor output = pad_and_convolve(*this, input);
  return reported(N == 2 ? laid_out(output, output_format(*this, input)) : output);
}

template <size_t N>
void ConvBase<N>::reset_parameters() {
  initialise_by_fan_in(weight, bias);
}

template <size_t N>
std::string ConvBase<N>::extra_repr() const {
  return message("{}, {}, kernel_size={}, stride={}",
                 {in_channels, out_channels, text(kernel_size), text(stride)}) +
         setting_if(padding.same || !all_are(padding, 0), "padding", padding.same ? "same" : text(padding)) +
         setting_if(!all_are(dilation, 1), "dilation", text(dilation)) +
         setting_if(groups != 1, "groups", text(groups)) + setting_if(!bias.defined(), "bias", text(false)) +
         setting_if(padding_mode != "zeros", "padding_mode", padding_mode);
}

template struct ConvBase<1>;
template struct ConvBase<2>;
template struct ConvBase<3>;

ConvTranspose2d::ConvTranspose2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size,
                                 const ConvTranspose2dOptions& options)
    : in_channels(in_channels),
      out_channels(out_channels),
      kernel_size(kernel_size),
      stride(options.stride),
      padding(options.padding),
      output_padding(options.output_padding),
      dilation(options.dilation),
      groups(options.groups) {
  set_up_transposed(*this, options);
}

Tensor ConvTranspose2d::operator()(const Tensor& input, IntArrayRef output_size) const {
  const Size2d extra = output_padding_for(*this, input, output_size);
  const Tensor output = conv_transpose2d(input, weight, bias, stride, padding, extra, groups, dilation);
  return reported(laid_out(output, output_format(*this, input)));
}

void ConvTranspose2d::reset_parameters() { initialise_by_fan_in(weight, bias); }

std::string ConvTranspose2d::extra_repr() const { return transposed_text(*this); }

template <size_t N>
ConvTransposeBase<N>::ConvTransposeBase(int64_t in_channels, int64_t out_channels, Size<N> kernel_size,
                                        const ConvTransposeOptions<N>& options)
    : in_channels(in_channels),
      out_channels(out_channels),
      kernel_size(kernel_size),
      stride(options.stride),
      padding(options.padding),
      output_padding(options.output_padding),
      dilation(options.dilation),
      groups(options.groups) {
  set_up_transposed(*this, options);
}

template <size_t N>
Tensor ConvTransposeBase<N>::operator()(const Tensor& input, IntArrayRef output_size) const {
  const Size<N> extra = output_padding_for(*this, input, output_size);
  return reported((N == 1 ? conv_transpose1d : conv_transpose3d)(input, weight, bias, stride, padding, extra,
                                                                 groups, dilation));
}

template <size_t N>
void ConvTransposeBase<N>::reset_parameters() {
  initialise_by_fan_in(weight, bias);
}

template <size_t N>
std::string ConvTransposeBase<N>::extra_repr() const {
  return transposed_text(*this);
}

template struct ConvTransposeBase<1>;
template struct ConvTransposeBase<3>;

}  // namespace tenon::nn
