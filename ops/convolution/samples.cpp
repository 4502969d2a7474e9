#include "sample_makers.h"

namespace tenon::detail {
namespace {

void add_convolution(SampleTable& table, const Ints& input, int64_t filters, const Window& window,
                     int64_t groups) {
  const Ints weight = {filters, input[1] / groups, window.rows.taps, window.columns.taps};
  DimVector output = window.output_sizes(input);
  output[1] = filters;
  add(table, {"conv2d"},
      {{x(input), x(weight), groups == 1 ? Value(x({filters})) : kAbsent, window, groups}});
  add(table, {"conv2d_input_grad"}, {{x(output), x(weight), input, window, groups}});
  add(table, {"conv2d_weight_grad"}, {{x(output), x(input), window, groups}});
  add(table, {"im2col"}, {{x(input), window}});
  add(table, {"col2im"}, {{x({input[0], input[1], window.taps(), output[2], output[3]}), input, window}});
}

void add_volume_convolution(SampleTable& table, const Ints& input, int64_t filters,
                            const VolumeWindow& window, int64_t groups) {
  DimVector weight = {filters, input[1] / groups};
  weight.append(window.kernel_size());
  DimVector output = window.output_sizes(input);
  output[1] = filters;
  add(table, {"conv3d"},
      {{x(input), x(weight), groups == 1 ? Value(x({filters})) : kAbsent, window, groups}});
  add(table, {"conv3d_input_grad"}, {{x(output), x(weight), input, window, groups}});
  add(table, {"conv3d_weight_grad"}, {{x(output), x(input), window, groups}});
}

}  // namespace

void add_convolution_samples(SampleTable& table) {
  add_convolution(table, {2, 2, 4, 3}, 3, Window::from(3, 1, 1, 1), 1);
  add_convolution(table, {1, 4, 5, 4}, 2, Window::from({2, 3}, {2, 1}, {1, 2}, {1, 2}), 2);
  add_convolution(table, {0, 1, 3, 3}, 2, Window::from(2, 1, 0, 1), 1);
  add_volume_convolution(table, {2, 1, 3, 2, 2}, 2, VolumeWindow::from({3, 2, 1}, 1, {1, 0, 0}, 1), 1);
  add_volume_convolution(table, {1, 2, 4, 2, 3}, 2, VolumeWindow::from(2, {2, 1, 2}, {2, 0, 1}, {2, 1, 1}),
                         2);
  add_volume_convolution(table, {0, 1, 2, 2, 2}, 2, VolumeWindow::from(2, 1, 0, 1), 1);
  for (const int64_t batch : {2, 0}) {
    table.add("conv2d_relu",
              {x({batch, 2, 3, 2}), x({3, 2, 2, 3}), x({3}), Window::from({2, 3}, 1, {0, 1}, 1), 1});
  }
}

}  // namespace tenon::detail
