// Describes the passes of a convolution as the products of convolution_launchers.h, and picks their kernels.

#include <algorithm>
#include <numeric>

#include "convolution.h"

namespace tenon::cuda::convolution {
namespace {

using detail::ceil_div;

struct Digit {
  int64_t size = 1;
  Place step = {};
};

Axis axis_of(Digit first, Digit middle = {}, Digit last = {}, Place origin = {}) {
  const int64_t count = first.size * middle.size * last.size;
  TENON_CHECK(count <= INT32_MAX,
              "on CUDA, the number of pixels in a batch and the number of weights in a filter must each be "
              "less than 2^31, got {}",
              count);
  return {static_cast<uint32_t>(count),
          Divisor(static_cast<uint32_t>(middle.size)),
          Divisor(static_cast<uint32_t>(last.size)),
          origin,
          {first.step, middle.step, last.step}};
}

Axis line_of(int64_t count, int64_t step) { return axis_of({count, {step}}); }

// A channels-last tensor, whose strides are those of its shape even along a dimension of size 1.
struct Images {
  explicit Images(const Tensor& tensor)
      : array(array_of(tensor)),
        count(tensor.size(0)),
        channels(tensor.size(1)),
        height(tensor.size(2)),
        width(tensor.size(3)) {}

  int64_t pixels() const { return count * height * width; }
  int64_t image_size() const { return height * width * channels; }
  Place place(int64_t row, int64_t column) const {
    return {(row * width + column) * channels, static_cast<uint32_t>(row), static_cast<uint32_t>(column)};
  }
  // `run` elements at a time are neighbours in memory.
  Factor factor(const Axis& outer, const Axis& depth, int64_t group_step, int64_t run) const {
    return {array.data, outer, depth, group_step,
            starts_aligned(array.data) && run * element_size(array.dtype) % 16 == 0};
  }

  Array array;
  int64_t count;
  int64_t channels;
  int64_t height;
  int64_t width;
};

// The input positions `first`, `first + stride` and so on are read by the same taps, each from consecutive
// outputs. So their gradient is a convolution of stride 1 by those taps alone, and no zeros are multiplied.
struct Phase {
  int64_t first;
  int64_t positions;
  int64_t first_tap;
  int64_t taps;
  int64_t tap_step;
  // The output that reads the first position by the first tap, and how the next tap changes it.
  int64_t output;
  int64_t output_step;
};

// Only those that some tap reads.
std::vector<Phase> phases_of(const WindowAxis& axis, int64_t input_size) {
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  const int64_t period = axis.stride / common;
  std::vector<Phase> phases;
  for (int64_t tap = 0; tap < std::min(period, axis.taps); ++tap) {
    const int64_t first = (axis.input_of(0, tap) % axis.stride + axis.stride) % axis.stride;
    if (first >= input_size) continue;
    phases.push_back({first, ceil_div(input_size - first, axis.stride), tap,
                      ceil_div(axis.taps - tap, period), period,
                      (first - axis.input_of(0, tap)) / axis.stride, -axis.dilation / common});
  }
  return phases;
}

class Products {
 public:
  explicit Products(const Call& call)
      : call_(call),
        rows_(call.window.rows),
        columns_(call.window.columns),
        x_(call.input),
        w_(call.weight),
        y_(call.output),
        channels_(w_.channels),
        filters_(w_.count / call.groups) {
    TENON_CHECK(std::max({x_.height + 2 * rows_.padding, x_.width + 2 * columns_.padding, x_.channels,
                          y_.channels}) <= INT32_MAX,
                "on CUDA, the number of channels and the padded height and width must be below 2^31, got "
                "shape {} with padding {}x{}",
                call.input.sizes(), rows_.padding, columns_.padding);
  }

  void forward(const Tensor& bias, bool rectified) const {
    Product job = reading(x_);
    job.left = x_.factor(windows(), patch(), channels_, channels_);
    job.right = w_.factor(line_of(filters_, w_.image_size()), line_of(w_.image_size(), 1),
                          filters_ * w_.image_size(), w_.image_size());
    job.out = y_.array.data;
    job.out_rows = line_of(y_.pixels(), y_.channels);
    job.bias = array_of(bias).data;
    job.rectified = rectified;
    launch(job);
  }

  void input_grad() const {
    const std::vector<Phase> down = phases_of(rows_, x_.height);
    const std::vector<Phase> across = phases_of(columns_, x_.width);
    if (std::ssize(down) < std::min(rows_.stride, x_.height) ||
        std::ssize(across) < std::min(columns_.stride, x_.width))
      detail::fill_elements(call_.input, 0);
    for (const Phase& rows : down) {
      for (const Phase& columns : across) launch(phase_product(rows, columns));
    }
  }

  void weight_grad() const {
    Product job = reading(x_);
    job.left = x_.factor(patch(), windows(), channels_, channels_);
    job.right = y_.factor(line_of(filters_, 1), line_of(y_.pixels(), y_.channels), filters_, filters_);
    job.piece_length = static_cast<uint32_t>(piece_length(job));
    job.pieces = static_cast<uint32_t>(ceil_div(job.depth(), job.piece_length));
    const Tensor pieces = detail::allocate({job.pieces, job.rows(), w_.count}, detail::widened(job.dtype),
                                           call_.input.device());
    job.out = array_of(pieces).data;
    job.out_rows = line_of(job.rows(), w_.count);
    launch(job);
    launch_piece_sums(job, w_.array);
  }

 private:
  Product reading(const Images& images) const {
    return {.pass = call_.pass,
            .dtype = images.array.dtype,
            .groups = static_cast<uint32_t>(call_.groups),
            .height = static_cast<uint32_t>(images.height),
            .width = static_cast<uint32_t>(images.width)};
  }

  // Where in the input each window starts, and where from there each weight of a filter reads.
  Axis windows() const {
    return axis_of({y_.count, {x_.image_size()}}, {y_.height, x_.place(rows_.stride, 0)},
                   {y_.width, x_.place(0, columns_.stride)}, x_.place(-rows_.padding, -columns_.padding));
  }
  Axis patch() const {
    return axis_of({rows_.taps, x_.place(rows_.dilation, 0)}, {columns_.taps, x_.place(0, columns_.dilation)},
                   {channels_, {1}});
  }

  Product phase_product(const Phase& rows, const Phase& columns) const {
    const auto pixels = [&](const Images& images, int64_t row_step, int64_t column_step, Place origin) {
      return axis_of({images.count, {images.image_size()}}, {rows.positions, images.place(row_step, 0)},
                     {columns.positions, images.place(0, column_step)}, origin);
    };
    const Axis outputs = axis_of({rows.taps, y_.place(rows.output_step, 0)},
                                 {columns.taps, y_.place(0, columns.output_step)}, {filters_, {1}});
    const Axis weights =
        axis_of({rows.taps, w_.place(rows.tap_step, 0)}, {columns.taps, w_.place(0, columns.tap_step)},
                {filters_, {w_.image_size()}}, w_.place(rows.first_tap, columns.first_tap));
    Product job = reading(y_);
    job.left =
        y_.factor(pixels(y_, 1, 1, y_.place(rows.output, columns.output)), outputs, filters_, filters_);
    job.right = w_.factor(line_of(channels_, 1), weights, filters_ * w_.image_size(), channels_);
    job.out = x_.array.data;
    job.out_rows = pixels(x_, rows_.stride, columns_.stride, x_.place(rows.first, columns.first));
    return job;
  }

  bool has_tiny_groups() const { return call_.groups > 1 && std::min(channels_, filters_) < 4; }

  // Enough pieces to fill a large GPU a few times, but none so short that writing it costs as much as
  // computing it. Only the shape counts, so the order of additions is the same on every GPU.
  int64_t piece_length(const Product& job) const {
    const int64_t blocks =
        has_tiny_groups()
            ? ceil_div(ceil_div(job.rows(), kDirectRows) * job.all_columns(), 512)
            : ceil_div(job.rows(), kTileRows) * ceil_div(job.columns(), tile_columns(job)) * job.groups;
    const int64_t length = ceil_div(job.depth(), ceil_div(512, blocks));
    return std::max<int64_t>(detail::round_up(length, 32), has_tiny_groups() ? 64 : 256);
  }

  void launch(const Product& job) const {
    if (has_tiny_groups()) return launch_direct(job);
    element_size(job.dtype) == 2 ? launch_on_tensor_cores(job) : launch_on_cuda_cores(job);
  }

  const Call& call_;
  WindowAxis rows_;
  WindowAxis columns_;
  Images x_;
  Images w_;
  Images y_;
  // Of one group.
  int64_t channels_;
  int64_t filters_;
};

}  // namespace

void run_as_products(const Call& call, const Tensor& bias, bool rectified) {
  const Products products(call);
  if (call.pass == Pass::Forward) return products.forward(bias, rectified);
  call.pass == Pass::InputGrad ? products.input_grad() : products.weight_grad();
}

}  // namespace tenon::cuda::convolution
