// Grid sampling. Along each axis a point has one, two or four taps. A corner is one choice of a tap for each
// axis, and the sample is the weighted sum of the pixels at its corners.

#include "tenon/grid_sample.h"

#include <algorithm>

#include "autograd/src/call/autocasting.h"
#include "ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

// Each tensor is [N, 1, points].
struct Tap {
  Tensor pixel;
  Tensor weight;
  // The derivative of the weight by the point's coordinate.
  Tensor slope;
};

struct Corner {
  // Within a flattened channel. A corner that lies outside has the index just past the end.
  Tensor index;
  Tensor weight;
  // The derivative of the weight by each coordinate.
  std::vector<Tensor> slopes;
};

// Moves positions into the input, unless zeros lie outside it. It also returns the derivative of that move.
std::pair<Tensor, Tensor> moved_inside(Tensor position, int64_t size, const GridMethod& method) {
  Tensor slope = ones_like(position);
  if (method.padding == GridPadding::Zeros) return {position, slope};
  const double span = 2 * method.scale(size);
  if (method.padding == GridPadding::Reflection && span > 0) {
    const Tensor offset = (position - method.origin()).remainder(2 * span);
    slope = where(offset > span, -slope, slope);
    position = minimum(offset, 2 * span - offset) + method.origin();
  }
  const Tensor is_clamped = logical_or(position <= 0, position >= size - 1);
  return {where(is_clamped, position.detach().clamp(0, size - 1), position),
          slope.masked_fill(is_clamped, 0)};
}

std::vector<Tap> taps_along(const Tensor& coordinate, int64_t size, const GridMethod& method) {
  const double scale = method.scale(size);
  const Tensor raw = (coordinate + 1) * scale + method.origin();
  if (method.filter == GridFilter::Cubic) {
    const double a = kGridCubicSlope;
    const Tensor left = raw.detach().floor();
    std::vector<Tap> taps;
    for (const int tap : {-1, 0, 1, 2}) {
      const Tensor d = tap <= 0 ? raw - left - tap : tap - (raw - left);
      const bool is_near = tap == 0 || tap == 1;
      const Tensor weight = is_near ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
      const Tensor slope = is_near ? (3 * (a + 2) * d - 2 * (a + 3)) * d : a * ((3 * d - 10) * d + 8);
      taps.push_back(
          {moved_inside(left + tap, size, method).first, weight, slope * (tap <= 0 ? scale : -scale)});
    }
    return taps;
  }
  const auto [position, slope] = moved_inside(raw, size, method);
  if (method.filter == GridFilter::Nearest) {
    // The product with 0 passes on a NaN.
    return {{position.detach().round(), position * 0 + 1, slope * 0}};
  }
  const Tensor left = position.detach().floor();
  const Tensor share = position - left;
  return {{left, 1 - share, slope * -scale}, {left + 1, share, slope * scale}};
}

std::vector<Corner> corners_of(const Tensor& input, const Tensor& grid, const GridMethod& method,
                               bool with_slopes) {
  const int64_t axes = grid.size(-1);
  const int64_t outside = detail::checked_numel(input.sizes().slice(2));
  const Tensor points = widen(grid).flatten(1, -2).mT();
  std::vector<Corner> corners = {{points.new_zeros({}, kInt64), points.new_ones({}), {}}};
  for (int64_t axis = 0, step = 1; axis < axes; step *= input.size(-1 - axis), ++axis) {
    const int64_t size = input.size(-1 - axis);
    std::vector<Corner> extended;
    for (const Tap& tap : taps_along(points.narrow(1, axis, 1), size, method)) {
      const Tensor is_inside = logical_and(tap.pixel >= 0, tap.pixel < size);
      const Tensor offset = where(is_inside, where(is_inside, tap.pixel, 0).to(kInt64) * step, outside);
      for (const Corner& corner : corners) {
        Corner next{(corner.index + offset).clamp_max(outside), corner.weight * tap.weight, {}};
        for (const Tensor& slope : corner.slopes) next.slopes.push_back(slope * tap.weight);
        if (with_slopes) next.slopes.push_back(corner.weight * tap.slope);
        extended.push_back(next);
      }
    }
    corners = extended;
  }
  return corners;
}

// [N, C, pixels + 1]. The last element is the zero that lies outside.
Tensor pixels_of(const Tensor& input) { return constant_pad_nd(widen(input).flatten(2), {0, 1}); }

Tensor for_each_channel(const Corner& corner, const Tensor& input) {
  return corner.index.expand({-1, input.size(1), -1});
}

TensorSpec forward_shape(const Tensor& input, const Tensor& grid, const GridMethod& method) {
  TENON_CHECK((input.dim() == 4 || input.dim() == 5) && grid.dim() == input.dim() &&
                  grid.size(0) == input.size(0) && grid.size(-1) == input.dim() - 2,
              "needs an input [N,C,H,W] with a grid [N,H',W',2], or an input [N,C,D,H,W] with a grid "
              "[N,D',H',W',3], got shapes {} and {}",
              input.sizes(), grid.sizes());
  TENON_CHECK(detail::checked_numel(input.sizes().slice(2)) > 0,
              "the input has no pixels to sample, got shape {}", input.sizes());
  TENON_CHECK(method.filter != GridFilter::Cubic || input.dim() == 4,
              "the mode 'bicubic' takes only images [N,C,H,W], got shape {}", input.sizes());
  check_floating("input", input);
  check_same_dtype("input", input, "grid", grid);
  return {.sizes = joined(input.sizes().slice(0, 2), grid.sizes().slice(1, grid.dim() - 2)),
          .dtype = input.dtype()};
}

Tensor forward_reference(const Tensor& input, const Tensor& grid, const GridMethod& method) {
  const Tensor pixels = pixels_of(input);
  Tensor sum;
  for (const Corner& corner : corners_of(input, grid, method, false)) {
    const Tensor term = pixels.gather(2, for_each_channel(corner, input)) * corner.weight;
    sum = sum.defined() ? sum + term : term;
  }
  return sum.reshape(forward_shape(input, grid, method).sizes).to(input.dtype());
}

// The shape rule of the gradient of the input if `kOfInput`, and otherwise of the grid.
template <bool kOfInput>
TensorSpec gradient_shape(const Tensor& grad, const Tensor& input, const Tensor& grid,
                          const GridMethod& method) {
  check_sizes("grad", grad, forward_shape(input, grid, method).sizes);
  check_same_dtype("grad", grad, "input", input);
  return {.sizes = (kOfInput ? input : grid).sizes(), .dtype = grad.dtype()};
}

Tensor input_grad_reference(const Tensor& grad, const Tensor& input, const Tensor& grid,
                            const GridMethod& method) {
  const Tensor dy = widen(grad).flatten(2);
  Tensor sums = dy.new_zeros(with_size(dy.sizes(), 2, detail::checked_numel(input.sizes().slice(2)) + 1));
  for (const Corner& corner : corners_of(input, grid, method, false))
    sums = sums.scatter_add(2, for_each_channel(corner, input), dy * corner.weight);
  return sums.slice(2, 0, -1).reshape(input.sizes()).to(grad.dtype()).contiguous();
}

Tensor grid_grad_reference(const Tensor& grad, const Tensor& input, const Tensor& grid,
                           const GridMethod& method) {
  const Tensor dy = widen(grad).flatten(2);
  const Tensor pixels = pixels_of(input);
  Tensor sum;
  for (const Corner& corner : corners_of(input, grid, method, true)) {
    const Tensor term =
        (pixels.gather(2, for_each_channel(corner, input)) * dy).sum(1, true) * cat(corner.slopes, 1);
    sum = sum.defined() ? sum + term : term;
  }
  return sum.mT().reshape(grid.sizes()).to(grad.dtype()).contiguous();
}

int64_t number_of(const char* option, const std::string& name, const std::array<const char*, 3>& names) {
  const int64_t number = std::ranges::find(names, name) - names.begin();
  TENON_CHECK(number < 3, "the {} must be '{}', '{}' or '{}', got '{}'", option, names[0], names[1], names[2],
              name);
  return number;
}

}  // namespace

void declare_grid_sample() {
  op::grid_sampler.declare({
      .name = "tenon::grid_sampler",
      .arguments = {"input", "grid", "method"},
      .traits = {.autocast = AutocastClass::Float32},
      .shape = forward_shape,
      .reference = forward_reference,
      .gradient =
          [](Recorder& recorder, const Tensor& input, const Tensor& grid, const GridMethod& method) {
            return [x = recorder.save(input), points = recorder.save(grid), method](BackwardPass& pass) {
              if (pass.needs(0))
                pass.set(0, op::grid_sampler_input_grad(pass.grad(), pass[x], pass[points], method));
              if (!pass.needs(1)) return;
              pass.set(1, method.filter == GridFilter::Nearest
                              ? zeros_like(pass[points])
                              : op::grid_sampler_grid_grad(pass.grad(), pass[x], pass[points], method));
            };
          },
  });
  declare_through_reference(op::grid_sampler_input_grad, "tenon::grid_sampler_input_grad",
                            {"grad", "input", "grid", "method"}, gradient_shape<true>, input_grad_reference);
  declare_through_reference(op::grid_sampler_grid_grad, "tenon::grid_sampler_grid_grad",
                            {"grad", "input", "grid", "method"}, gradient_shape<false>, grid_grad_reference);
}

Tensor grid_sampler(const Tensor& input, const Tensor& grid, int64_t interpolation_mode, int64_t padding_mode,
                    bool align_corners) {
  TENON_CHECK(interpolation_mode >= 0 && interpolation_mode <= 2 && padding_mode >= 0 && padding_mode <= 2,
              "grid_sampler: the interpolation mode and the padding mode must be 0, 1 or 2, got {} and {}",
              interpolation_mode, padding_mode);
  return op::grid_sampler(
      input, grid,
      {static_cast<GridFilter>(interpolation_mode), static_cast<GridPadding>(padding_mode), align_corners});
}

Tensor grid_sample(const Tensor& input, const Tensor& grid, const GridSampleFuncOptions& options) {
  return named("grid_sample", [&] {
    return grid_sampler(input, grid, number_of("mode", options.mode, {"bilinear", "nearest", "bicubic"}),
                        number_of("padding mode", options.padding_mode, {"zeros", "border", "reflection"}),
                        options.align_corners);
  });
}

Tensor affine_grid_generator(const Tensor& theta, IntArrayRef size, bool align_corners) try {
  check_floating("theta", theta);
  const int64_t axes = std::ssize(size) - 2;
  TENON_CHECK((axes == 2 || axes == 3) && std::ranges::min(size) > 0,
              "the size must be [N,C,H,W] or [N,C,D,H,W], with every number positive, got {}", size);
  check_sizes("theta", theta, {size[0], axes, axes + 1});
  // Coordinates in 16 bits would be whole pixels off in a large image.
  const detail::NoAutocast no_autocast;
  const Tensor maps = widen(theta);
  // The points are sums of one term for each axis, so only the last addition has the size of the grid.
  Tensor grid = maps.select(2, axes);
  for (int64_t axis = axes - 1; axis >= 0; --axis) {
    const int64_t count = size[size.size() - 1 - axis];
    const double end = count == 1 ? 0 : align_corners ? 1 : 1 - 1 / static_cast<double>(count);
    const Tensor steps = linspace(-end, end, count, maps.options().requires_grad(false));
    const Tensor terms = (steps.unsqueeze(1) * maps.select(2, axis).unsqueeze(1)).flatten(1);
    grid = grid.view({size[0], -1, axes}).repeat({1, 1, count}) + terms.unsqueeze(1);
  }
  return grid.view(joined(joined(size[0], size.slice(2)), axes)).to(theta.dtype());
} catch (...) {
  detail::rethrow_in("affine_grid_generator");
}

Tensor affine_grid(const Tensor& theta, IntArrayRef size, const AffineGridFuncOptions& options) {
  return named("affine_grid", [&] { return affine_grid_generator(theta, size, options.align_corners); });
}

}  // namespace tenon
