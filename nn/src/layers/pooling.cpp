#include "tenon/nn/pooling.h"

#include "layer_support.h"
#include "tenon/nn/volumes.h"
#include "tenon/volumes.h"

namespace tenon::nn {

template <size_t N>
MaxPoolBase<N>::MaxPoolBase(Size<N> kernel_size, const MaxPoolOptions<N>& options)
    : kernel_size(kernel_size),
      stride(options.stride.value_or(kernel_size)),
      padding(options.padding),
      dilation(options.dilation),
      ceil_mode(options.ceil_mode) {}

template <size_t N>
Tensor MaxPoolBase<N>::operator()(const Tensor& input) const {
  return reported(std::array{max_pool1d, max_pool2d, max_pool3d}[N - 1](input, kernel_size, stride, padding,
                                                                        dilation, ceil_mode));
}

template <size_t N>
std::string MaxPoolBase<N>::extra_repr() const {
  return message("kernel_size={}, stride={}, padding={}, dilation={}, ceil_mode={}",
                 {brief_text(kernel_size), brief_text(stride), brief_text(padding), brief_text(dilation),
                  text(ceil_mode)});
}

template struct MaxPoolBase<1>;
template struct MaxPoolBase<2>;
template struct MaxPoolBase<3>;

AvgPool1d::AvgPool1d(Size<1> kernel_size, const AvgPool1dOptions& options)
    : kernel_size(kernel_size),
      stride(options.stride.value_or(kernel_size)),
      padding(options.padding),
      ceil_mode(options.ceil_mode),
      count_include_pad(options.count_include_pad) {}

Tensor AvgPool1d::operator()(const Tensor& input) const {
  return reported(avg_pool1d(input, kernel_size, stride, padding, ceil_mode, count_include_pad));
}

std::string AvgPool1d::extra_repr() const {
  return message("kernel_size={}, stride={}, padding={}", {text(kernel_size), text(stride), text(padding)});
}

AvgPool2d::AvgPool2d(Size2d kernel_size, const AvgPool2dOptions& options)
    : kernel_size(kernel_size),
      stride(options.stride.value_or(kernel_size)),
      padding(options.padding),
      ceil_mode(options.ceil_mode),
      count_include_pad(options.count_include_pad),
      divisor_override(options.divisor_override) {}

Tensor AvgPool2d::operator()(const Tensor& input) const {
  return reported(
      avg_pool2d(input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override));
}

std::string AvgPool2d::extra_repr() const {
  return message("kernel_size={}, stride={}, padding={}",
                 {brief_text(kernel_size), brief_text(stride), brief_text(padding)});
}

AvgPool3d::AvgPool3d(Size3d kernel_size, const AvgPool3dOptions& options)
    : kernel_size(kernel_size),
      stride(options.stride.value_or(kernel_size)),
      padding(options.padding),
      ceil_mode(options.ceil_mode),
      count_include_pad(options.count_include_pad),
      divisor_override(options.divisor_override) {}

Tensor AvgPool3d::operator()(const Tensor& input) const {
  return reported(
      avg_pool3d(input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override));
}

std::string AvgPool3d::extra_repr() const {
  return message("kernel_size={}, stride={}, padding={}",
                 {brief_text(kernel_size), brief_text(stride), brief_text(padding)});
}

Tensor AdaptiveAvgPool1d::operator()(const Tensor& input) const {
  return reported(adaptive_avg_pool1d(input, output_size));
}
std::string AdaptiveAvgPool1d::extra_repr() const { return "output_size=" + text(output_size); }

Tensor AdaptiveAvgPool2d::operator()(const Tensor& input) const {
  return reported(adaptive_avg_pool2d(input, output_size));
}
std::string AdaptiveAvgPool2d::extra_repr() const { return "output_size=" + brief_text(output_size); }

Tensor AdaptiveAvgPool3d::operator()(const Tensor& input) const {
  return reported(adaptive_avg_pool3d(input, output_size));
}
std::string AdaptiveAvgPool3d::extra_repr() const { return "output_size=" + brief_text(output_size); }

}  // namespace tenon::nn
