// Preparing and augmenting an image [C,H,W], with torchvision's arithmetic. The random ones draw from the
// default generator, which inside a loader is the item's own. A result may be a view of the image. An int32
// image has 16-bit values, as read_image gives them.
#pragma once

#include <array>
#include <string>

#include "tenon/nn/sizes.h"
#include "tenon/tensor.h"

namespace tenon::data {

struct ResizeOptions {
  /// "bilinear", "bicubic" or "lanczos", all antialiased; or, for a mask of labels in any dtype, "nearest".
  /// That takes the pixel under each new pixel's centre, as Pillow does, so the mask stays on its image.
  std::string interpolation = "bilinear";
};

/// To {height, width}.
Tensor resize(const Tensor& image, nn::Size2d size, const ResizeOptions& options = {});
/// So that the shorter side has that length, and the shape stays.
Tensor resize_shorter_side(const Tensor& image, int64_t length, const ResizeOptions& options = {});

/// An image that is too small gets a black border.
Tensor center_crop(const Tensor& image, nn::Size2d size);

struct RandomCropOptions {
  /// Black pixels to add on every side first.
  int64_t padding = 0;
};
Tensor random_crop(const Tensor& image, nn::Size2d size, const RandomCropOptions& options = {});

struct RandomResizedCropOptions {
  /// The least and the greatest share of the image's area.
  std::array<double, 2> scale = {0.08, 1};
  /// The least and the greatest width over height.
  std::array<double, 2> ratio = {3.0 / 4, 4.0 / 3};
  std::string interpolation = "bilinear";
};
/// A random part of the image, resized.
Tensor random_resized_crop(const Tensor& image, nn::Size2d size,
                           const RandomResizedCropOptions& options = {});

Tensor random_horizontal_flip(const Tensor& image, double p = 0.5);

/// `(image - mean) / std`, with one value for each channel or one for all. A uint8 or int32 image is first
/// scaled to float32 from 0 to 1. It also takes a batch.
Tensor normalize_image(const Tensor& image, ArrayRef<double> mean, ArrayRef<double> std);

}  // namespace tenon::data
