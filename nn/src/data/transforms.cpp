#include "tenon/data/transforms.h"

#include <algorithm>
#include <cmath>

#include "core/src/random/philox.h"
#include "ops/support/rules.h"
#include "pixels.h"
#include "tenon/ops.h"

namespace tenon::data {
namespace {

void check_image(const Tensor& image, IntArrayRef size = {1, 1}) {
  TENON_CHECK(image.dim() == 3 && image.numel() > 0, "the image must be [C,H,W] and not empty, got shape {}",
              image.sizes());
  TENON_CHECK(std::ranges::min(size) > 0 && std::ranges::max(size) <= INT32_MAX,
              "the size must be positive and fit in 32 bits, got {}", size);
}

double uniform(double low, double high) {
  const uint64_t bits = detail::random_bits(default_generator().reserve(1), 0);
  return low + (high - low) * static_cast<double>(bits >> 11) * 0x1p-53;
}

Tensor crop_anywhere(const Tensor& image, int64_t height, int64_t width) {
  const auto start = [](int64_t slack) {
    return static_cast<int64_t>(uniform(0, static_cast<double>(slack + 1)));
  };
  const int64_t top = start(image.size(1) - height);
  return image.narrow(1, top, height).narrow(2, start(image.size(2) - width), width);
}

// Halves go to the even side, as in Python.
int64_t rounded(double value) { return std::llrint(value); }

Tensor random_part(const Tensor& image, const RandomResizedCropOptions& options) {
  constexpr int kTries = 10;
  const auto height = static_cast<double>(image.size(1));
  const auto width = static_cast<double>(image.size(2));
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const double area = height * width * uniform(options.scale[0], options.scale[1]);
    const double ratio = std::exp(uniform(std::log(options.ratio[0]), std::log(options.ratio[1])));
    const int64_t rows = rounded(std::sqrt(area / ratio));
    const int64_t columns = rounded(std::sqrt(area * ratio));
    if (rows > 0 && rows <= image.size(1) && columns > 0 && columns <= image.size(2)) {
      return crop_anywhere(image, rows, columns);
    }
  }
  // The middle, in the nearest shape allowed.
  const double ratio = std::clamp(width / height, options.ratio[0], options.ratio[1]);
  return center_crop(image, {std::clamp<int64_t>(rounded(width / ratio), 1, image.size(1)),
                             std::clamp<int64_t>(rounded(height * ratio), 1, image.size(2))});
}

// The pixel under the centre of each new one. The position adds up step by step, as Pillow's does, so that a
// centre on the edge between two pixels goes the same way.
Tensor nearest_indices(const Tensor& image, int64_t axis, int64_t length) {
  const double step = static_cast<double>(image.size(axis)) / static_cast<double>(length);
  const Tensor indices = empty({length}, kInt64);
  auto* const index = indices.data_ptr<int64_t>();
  double position = step / 2;
  for (int64_t i = 0; i < length; ++i, position += step) {
    index[i] = std::min(static_cast<int64_t>(position), image.size(axis) - 1);
  }
  return indices.to(image.device());
}

Tensor filtered(const Tensor& image, nn::Size2d size, const std::string& filter) {
  TENON_CHECK(filter == "bilinear" || filter == "bicubic" || filter == "lanczos",
              "the interpolation must be nearest, bilinear, bicubic or lanczos, got '{}'", filter);
  if (image.dtype() == kInt32) {
    check_16_bit_range(image);
    return filtered(image.to(kFloat32), size, filter).add_(0.5).clamp_(0, kWhite16).to(kInt32);
  }
  TENON_CHECK(image.dtype() == kUInt8 || image.is_floating_point(),
              "the image must be uint8, int32 or floating point, got {}; resize a mask with nearest",
              image.dtype());
  return interpolate(image.unsqueeze(0), {.size = {size[0], size[1]}, .mode = filter, .antialias = true})
      .squeeze(0);
}

}  // namespace

Tensor resize(const Tensor& image, nn::Size2d size, const ResizeOptions& options) {
  return named("resize", [&] {
    check_image(image, size);
    if (options.interpolation != "nearest" && options.interpolation != "nearest-exact") {
      return filtered(image, size, options.interpolation);
    }
    return image.index_select(1, nearest_indices(image, 1, size[0]))
        .index_select(2, nearest_indices(image, 2, size[1]));
  });
}

Tensor resize_shorter_side(const Tensor& image, int64_t length, const ResizeOptions& options) {
  return named("resize_shorter_side", [&] {
    check_image(image, {length, length});
    const int64_t shorter = std::min(image.size(1), image.size(2));
    return resize(image, {length * image.size(1) / shorter, length * image.size(2) / shorter}, options);
  });
}

Tensor center_crop(const Tensor& image, nn::Size2d size) {
  return named("center_crop", [&] {
    check_image(image, size);
    const int64_t rows = std::max<int64_t>(size[0] - image.size(1), 0);
    const int64_t columns = std::max<int64_t>(size[1] - image.size(2), 0);
    Tensor result =
        rows + columns > 0 ? pad(image, {columns / 2, (columns + 1) / 2, rows / 2, (rows + 1) / 2}) : image;
    for (const int axis : {0, 1}) {
      const int64_t start = rounded(static_cast<double>(result.size(1 + axis) - size[axis]) / 2);
      result = result.narrow(1 + axis, start, size[axis]);
    }
    return result;
  });
}

Tensor random_crop(const Tensor& image, nn::Size2d size, const RandomCropOptions& options) {
  return named("random_crop", [&] {
    check_image(image, size);
    const int64_t border = options.padding;
    TENON_CHECK(border >= 0, "the padding must not be negative, got {}", border);
    const Tensor padded = border > 0 ? pad(image, {border, border, border, border}) : image;
    TENON_CHECK(size[0] <= padded.size(1) && size[1] <= padded.size(2),
                "a crop of size {} does not fit in an image of shape {} with a padding of {}",
                IntArrayRef(size), image.sizes(), border);
    return crop_anywhere(padded, size[0], size[1]);
  });
}

Tensor random_resized_crop(const Tensor& image, nn::Size2d size, const RandomResizedCropOptions& options) {
  return named("random_resized_crop", [&] {
    check_image(image, size);
    for (const auto& [low, high] : {options.scale, options.ratio}) {
      TENON_CHECK(low > 0 && low <= high && std::isfinite(high),
                  "scale and ratio must each be a range of positive numbers, got {} to {}", low, high);
    }
    return resize(random_part(image, options), size, {.interpolation = options.interpolation});
  });
}

Tensor random_horizontal_flip(const Tensor& image, double p) {
  return named("random_horizontal_flip", [&] {
    check_image(image);
    TENON_CHECK(p >= 0 && p <= 1, "p must be from 0 to 1, got {}", p);
    return uniform(0, 1) < p ? image.flip({2}) : image;
  });
}

Tensor normalize_image(const Tensor& image, ArrayRef<double> mean, ArrayRef<double> std) {
  return named("normalize_image", [&] {
    const bool has_16_bits = image.dtype() == kInt32;
    TENON_CHECK(image.dim() >= 3 && (image.dtype() == kUInt8 || has_16_bits || image.is_floating_point()),
                "the image must be uint8, int32 or floating point [C,H,W], got {} of shape {}", image.dtype(),
                image.sizes());
    TENON_CHECK(std::ranges::all_of(std, [](double s) { return s > 0; }),
                "each value of std must be positive");
    if (has_16_bits) check_16_bit_range(image);
    const Tensor scaled = image.is_floating_point() ? image : image / (has_16_bits ? kWhite16 : 255);
    const auto by_channel = [&](ArrayRef<double> values) {
      TENON_CHECK(
          values.size() == 1 || std::ssize(values) == image.size(-3),
          "the image has {} channels, but mean or std has {} values; give one value, or one for each channel",
          image.size(-3), values.size());
      return tensor(values, scaled.options()).view({-1, 1, 1});
    };
    return (scaled - by_channel(mean)) / by_channel(std);
  });
}

}  // namespace tenon::data
