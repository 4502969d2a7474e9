// Interpolation is linear and separable, so every mode is an AxisMap for each axis, which resample2d applies.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "autograd/src/call/autocasting.h"
#include "ops.h"
#include "ops/support/rules.h"
#include "ops/support/window.h"
#include "tenon/volumes.h"

namespace tenon {
namespace {

using Terms = std::vector<AxisMap::Term>;

enum class Filter : uint8_t { Nearest, NearestExact, Area, Linear, Cubic, Lanczos };

struct Mode {
  std::string_view name;
  Filter filter;
  int64_t axes;  // 0 for any number
};

constexpr Mode kModes[] = {{"nearest", Filter::Nearest, 0}, {"nearest-exact", Filter::NearestExact, 0},
                           {"area", Filter::Area, 0},       {"linear", Filter::Linear, 1},
                           {"bilinear", Filter::Linear, 2}, {"trilinear", Filter::Linear, 3},
                           {"bicubic", Filter::Cubic, 2},   {"lanczos", Filter::Lanczos, 2}};

struct Method {
  Filter filter;
  bool align_corners = false;
  bool antialias = false;
};

double cubic(double distance, double a) {
  if (distance < 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

double sinc(double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); }

// Finds the terms of each output along one axis. Positions are rounded as PyTorch rounds them, since that
// decides which pixel is nearest, and moves the weights in a large image by more than their own rounding.
class AxisSampler {
 public:
  AxisSampler(const Method& method, const Tensor& input, int64_t dim, int64_t output_size, double scale)
      : method_(method),
        input_size_(input.size(dim)),
        output_size_(output_size),
        in_float32_(input.dtype() != kFloat64),
        in_image_(input.dim() == 4) {
    const auto from = static_cast<double>(input_size_);
    const auto to = static_cast<double>(output_size);
    if (method.align_corners) {
      step_ = rounded(output_size > 1 ? (from - 1) / (to - 1) : 0);
    } else {
      step_ = rounded(scale > 0 ? 1 / scale : from / to);
    }
  }

  AxisMap map() const {
    if (method_.filter == Filter::Area || (method_.antialias && input_size_ == output_size_)) {
      return AxisMap::adaptive_average(input_size_, output_size_);
    }
    AxisMap map{.input_size = input_size_};
    map.outputs.reserve(output_size_);
    for (int64_t output = 0; output < output_size_; ++output) {
      map.outputs.push_back(method_.antialias ? antialiased_terms(output) : terms(output));
    }
    return map;
  }

 private:
  double rounded(double value) const { return in_float32_ ? static_cast<float>(value) : value; }
  int64_t pixel_at(double position) const {
    return position > 0 ? static_cast<int64_t>(std::min(position, static_cast<double>(input_size_ - 1))) : 0;
  }

  int64_t nearest(int64_t output) const {
    // PyTorch takes an image of the same or twice the size for just that, whatever the scale says.
    if (method_.filter == Filter::Nearest && in_image_) {
      if (output_size_ == input_size_) return output;
      if (output_size_ == 2 * input_size_) return output / 2;
    }
    const double centre = static_cast<double>(output) + (method_.filter == Filter::Nearest ? 0 : 0.5);
    return pixel_at(static_cast<float>(centre * (in_image_ ? static_cast<float>(step_) : step_)));
  }

  Terms terms(int64_t output) const {
    if (method_.filter < Filter::Linear) return {{nearest(output), 1}};
    const auto index = static_cast<double>(output);
    const double position = rounded(method_.align_corners ? step_ * index : step_ * (index + 0.5) - 0.5);
    if (method_.filter == Filter::Linear) {
      if (input_size_ == output_size_) return {{output, 1}};
      const int64_t left = pixel_at(position);
      const double share = std::clamp(position - static_cast<double>(left), 0.0, 1.0);
      return {{left, 1 - share}, {std::min(left + 1, input_size_ - 1), share}};
    }
    const double left = std::min(std::floor(position), static_cast<double>(input_size_ - 1));
    const double share = std::min(position - left, 1.0);
    Terms terms;
    for (const double tap : {-1, 0, 1, 2}) {
      terms.push_back({pixel_at(left + tap), cubic(std::abs(tap - share), -0.75)});
    }
    return terms;
  }

  // The filter is stretched over all the inputs that an output stands for, and cut at the edges.
  Terms antialiased_terms(int64_t output) const {
    const Filter filter = method_.filter;
    const double stretch = std::max(step_, 1.0);
    const double radius = rounded(stretch * (filter == Filter::Linear ? 1 : filter == Filter::Cubic ? 2 : 3));
    const double centre = rounded(step_ * (static_cast<double>(output) + 0.5));
    Terms terms;
    double total = 0;
    for (int64_t i = pixel_at(centre - radius + 0.5); i <= pixel_at(centre + radius - 0.5); ++i) {
      const double distance = std::abs(static_cast<double>(i) + 0.5 - centre) / stretch;
      double weight = std::max(1 - distance, 0.0);
      if (filter == Filter::Cubic) weight = cubic(distance, -0.5);
      if (filter == Filter::Lanczos) weight = distance < 3 ? sinc(distance) * sinc(distance / 3) : 0;
      terms.push_back({i, weight});
      total += weight;
    }
    for (AxisMap::Term& term : terms) term.weight /= total == 0 ? 1 : total;
    return terms;
  }

  Method method_;
  int64_t input_size_;
  int64_t output_size_;
  bool in_float32_;
  bool in_image_;
  double step_;  // in inputs, from one output to the next
};

Tensor apply_maps(const Tensor& x, const std::vector<AxisMap>& maps) {
  const auto identity = [](int64_t size) { return AxisMap::adaptive_average(size, size); };
  if (maps.size() == 1) return op::resample2d(x.unsqueeze(2), identity(1), maps[0]).squeeze(2).contiguous();
  if (maps.size() == 2) return op::resample2d(x, maps[0], maps[1]);
  // A volume: first each slice, and then the depth, with the pixels of a slice as channels.
  const int64_t planes = x.size(0) * x.size(1);
  const Tensor slices = op::resample2d(x.flatten(0, 1), maps[1], maps[2]);
  const Tensor columns = slices.flatten(2).mT().unsqueeze(2);
  const int64_t depth = std::ssize(maps[0].outputs);
  return op::resample2d(columns, identity(1), maps[0])
      .reshape({planes, columns.size(1), depth})
      .mT()
      .reshape({x.size(0), x.size(1), depth, slices.size(2), slices.size(3)})
      .contiguous();
}

// A scale of 0 stands for the ratio of the sizes.
Tensor resample(const Tensor& input, const Method& method, IntArrayRef sizes, ArrayRef<double> scales) {
  const bool area = method.filter == Filter::Area;
  if (const detail::AutocastAs cast(AutocastClass::Float32); cast && !area)
    return resample(cast(input), method, sizes, scales);
  const bool bytes = input.dtype() == kUInt8 && !area && (method.filter < Filter::Linear || input.dim() == 4);
  if (!bytes) check_floating("input", input);
  TENON_CHECK(detail::checked_numel(input.sizes().slice(area ? 2 : 1)) > 0,
              "the input is empty, but only the batch dimension may have size 0, got shape {}",
              input.sizes());
  std::vector<AxisMap> maps;
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    TENON_CHECK(sizes[axis] >= (area ? 0 : 1) && sizes[axis] <= AxisMap::kLargestOutput,
                "each output size must be from 1 to {}, got {}", AxisMap::kLargestOutput, sizes);
    maps.push_back(
        AxisSampler(method, input, 2 + axis, sizes[axis], scales.empty() ? 0 : scales[axis]).map());
  }
  if (bytes) return apply_maps(input.to(kFloat32), maps).add_(0.5).clamp_(0, 255).to(kUInt8);
  return apply_maps(maps.size() == 3 ? widen(input) : input, maps).to(input.dtype());
}

template <class T>
std::vector<T> for_each_axis(const char* name, const std::vector<T>& values, const Tensor& input) {
  const size_t axes = input.dim() - 2;
  TENON_CHECK(values.size() <= 1 || values.size() == axes,
              "an input of shape {} has {} spatial dimensions, but '{}' has {} values", input.sizes(), axes,
              name, values.size());
  return values.size() == 1 ? std::vector<T>(axes, values[0]) : values;
}

Method method_of(const InterpolateOptions& options, const Tensor& input) {
  const Mode* mode = std::ranges::find(kModes, options.mode, &Mode::name);
  TENON_CHECK(
      mode != std::end(kModes),
      "the mode must be nearest, nearest-exact, area, linear, bilinear, trilinear, bicubic or lanczos, "
      "got '{}'",
      options.mode);
  TENON_CHECK(input.dim() >= 3 && input.dim() <= 5,
              "the input must be [N,C,...] with one to three spatial dimensions, got shape {}",
              input.sizes());
  TENON_CHECK(mode->axes == 0 || mode->axes == input.dim() - 2, "mode '{}' takes {} dimensions, got shape {}",
              mode->name, mode->axes + 2, input.sizes());
  TENON_CHECK(mode->axes != 0 || !options.align_corners,
              "mode '{}' takes no align_corners; leave that option unset", mode->name);
  TENON_CHECK(mode->axes == 2 || !options.antialias,
              "mode '{}' has no antialias; only bilinear, bicubic and lanczos support that option",
              mode->name);
  const Method method{mode->filter, options.align_corners.value_or(false), options.antialias};
  TENON_CHECK(method.filter != Filter::Lanczos || (method.antialias && !method.align_corners),
              "mode 'lanczos' needs antialias to be true and align_corners to be false or unset");
  return method;
}

Tensor resize(const Tensor& input, const Method& method, IntArrayRef sizes, ArrayRef<double> factors,
              bool recompute_factors = false) {
  TENON_CHECK(sizes.empty() != factors.empty(), "give either a size or a scale factor, but not both");
  if (factors.empty()) return resample(input, method, sizes, {});
  DimVector scaled;
  for (const double factor : factors) {
    const double size = static_cast<double>(input.size(2 + std::ssize(scaled))) * factor;
    TENON_CHECK(size >= 0 && size <= AxisMap::kLargestOutput,
                "a scale factor of {} is out of range for shape {}: the scaled size must be from 0 to {}",
                factor, input.sizes(), AxisMap::kLargestOutput);
    scaled.push_back(static_cast<int64_t>(size));
  }
  return resample(input, method, scaled, recompute_factors ? ArrayRef<double>() : factors);
}

// One form takes sizes and scales together. In the other, scales are an alternative to sizes.
Tensor upsample(const char* name, int64_t axes, const Tensor& input, const Method& method, IntArrayRef sizes,
                ArrayRef<double> scales, bool takes_both) {
  return named(name, [&] {
    TENON_CHECK(input.dim() == axes + 2, "the input must be {}, got shape {}",
                axes == 2 ? "[N,C,H,W]" : "[N,C,D,H,W]", input.sizes());
    const int64_t given = sizes.empty() && !takes_both ? std::ssize(scales) : std::ssize(sizes);
    TENON_CHECK(given == axes, "needs {} sizes or {} scale factors, got {}", axes, axes, given);
    return takes_both ? resample(input, method, sizes, scales) : resize(input, method, sizes, scales);
  });
}

}  // namespace

Tensor interpolate(const Tensor& input, const InterpolateOptions& options) {
  return named("interpolate", [&] {
    const Method method = method_of(options, input);
    const bool recompute = options.recompute_scale_factor.value_or(false);
    TENON_CHECK(!recompute || options.size.empty(),
                "recompute_scale_factor needs a scale factor, not a size");
    return resize(input, method, for_each_axis<int64_t>("size", options.size, input),
                  for_each_axis<double>("scale_factor", options.scale_factor, input), recompute);
  });
}

Tensor upsample_nearest2d(const Tensor& self, IntArrayRef output_size, std::optional<double> scales_h,
                          std::optional<double> scales_w) {
  return upsample("upsample_nearest2d", 2, self, {Filter::Nearest}, output_size,
                  {scales_h.value_or(0), scales_w.value_or(0)}, true);
}

Tensor upsample_bilinear2d(const Tensor& self, IntArrayRef output_size, bool align_corners,
                           std::optional<double> scales_h, std::optional<double> scales_w) {
  return upsample("upsample_bilinear2d", 2, self, {Filter::Linear, align_corners}, output_size,
                  {scales_h.value_or(0), scales_w.value_or(0)}, true);
}

Tensor upsample_nearest2d(const Tensor& input, OptionalIntArrayRef output_size,
                          std::optional<ArrayRef<double>> scale_factors) {
  return upsample("upsample_nearest2d", 2, input, {Filter::Nearest}, output_size,
                  scale_factors.value_or(ArrayRef<double>()), false);
}

Tensor upsample_bilinear2d(const Tensor& input, OptionalIntArrayRef output_size, bool align_corners,
                           std::optional<ArrayRef<double>> scale_factors) {
  return upsample("upsample_bilinear2d", 2, input, {Filter::Linear, align_corners}, output_size,
                  scale_factors.value_or(ArrayRef<double>()), false);
}

Tensor upsample_nearest3d(const Tensor& self, IntArrayRef output_size, std::optional<double> scales_d,
                          std::optional<double> scales_h, std::optional<double> scales_w) {
  return upsample("upsample_nearest3d", 3, self, {Filter::Nearest}, output_size,
                  {scales_d.value_or(0), scales_h.value_or(0), scales_w.value_or(0)}, true);
}

Tensor upsample_trilinear3d(const Tensor& self, IntArrayRef output_size, bool align_corners,
                            std::optional<double> scales_d, std::optional<double> scales_h,
                            std::optional<double> scales_w) {
  return upsample("upsample_trilinear3d", 3, self, {Filter::Linear, align_corners}, output_size,
                  {scales_d.value_or(0), scales_h.value_or(0), scales_w.value_or(0)}, true);
}

Tensor upsample_nearest3d(const Tensor& input, OptionalIntArrayRef output_size,
                          std::optional<ArrayRef<double>> scale_factors) {
  return upsample("upsample_nearest3d", 3, input, {Filter::Nearest}, output_size,
                  scale_factors.value_or(ArrayRef<double>()), false);
}

Tensor upsample_trilinear3d(const Tensor& input, OptionalIntArrayRef output_size, bool align_corners,
                            std::optional<ArrayRef<double>> scale_factors) {
  return upsample("upsample_trilinear3d", 3, input, {Filter::Linear, align_corners}, output_size,
                  scale_factors.value_or(ArrayRef<double>()), false);
}

}  // namespace tenon
