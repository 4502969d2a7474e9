// Functions that prepare and augment an image [C,H,W], with the same arithmetic as torchvision. The random
// transforms draw from the default generator; inside a loader, each item has its own default generator. A
// result may be a view of the input. An int32 image holds 16-bit values, as read_image returns them.
#pragma once

#include <array>
#include <string>

#include "tenon/nn/sizes.h"
#include "tenon/tensor.h"

namespace tenon::data {

struct ResizeOptions {
  /// "bilinear", "bicubic" or "lanczos", which are all antialiased, or "nearest" for a label mask of any
  /// dtype. As in Pillow, "nearest" takes the pixel under each output pixel's centre, so a mask stays
  /// aligned with its image.
  std::string interpolation = "bilinear";
};

/// Resizes the image to `size`, which is {height, width}.
Tensor resize(const Tensor& image, nn::Size2d size, const ResizeOptions& options = {});
/// Resizes the image so that its shorter side is `length`, and keeps the aspect ratio.
Tensor resize_shorter_side(const Tensor& image, int64_t length, const ResizeOptions& options = {});

/// Crops the centre of the image to `size`. An image that is too small is first padded with black.
Tensor center_crop(const Tensor& image, nn::Size2d size);

struct RandomCropOptions {
  /// The number of black pixels added on every side before cropping.
  int64_t padding = 0;
};
/// Crops a region of `size` at a random position. Throws if the padded image is smaller than `size`.
Tensor random_crop(const Tensor& image, nn::Size2d size, const RandomCropOptions& options = {});

struct RandomResizedCropOptions {
  /// The range of the crop's area, as a fraction of the image's area.
  std::array<double, 2> scale = {0.08, 1};
  /// The range of the crop's aspect ratio, width over height.
  std::array<double, 2> ratio = {3.0 / 4, 4.0 / 3};
  std::string interpolation = "bilinear";
};
/// Crops a random region of the image, and resizes it to `size`.
Tensor random_resized_crop(const Tensor& image, nn::Size2d size,
                           const RandomResizedCropOptions& options = {});

/// Mirrors the image left to right with probability `p`.
Tensor random_horizontal_flip(const Tensor& image, double p = 0.5);

/// Computes `(image - mean) / std` for an image [C,H,W] or a batch [..., C, H, W]. `mean` and `std` each hold
/// one value, or one for each channel. A uint8 or int32 image is first scaled to float32 in [0, 1].
Tensor normalize_image(const Tensor& image, ArrayRef<double> mean, ArrayRef<double> std);

}  // namespace tenon::data
