// Reading and writing image files.
#pragma once

#include <string>

#include "tenon/tensor.h"

namespace tenon::data {

struct ReadImageOptions {
  /// 1 for grey, 2 for grey and alpha, 3 for RGB, or 4 for RGBA. 0 keeps the file's own channels, which may
  /// be palette indices or CMYK. An alpha channel that is not requested is dropped, as in Pillow.
  int64_t channels = 0;
  /// An image with more pixels than this is rejected before it is decoded.
  int64_t max_pixels = 200'000'000;
  /// Whether a 16-bit image is reduced to uint8.
  bool as_uint8 = false;
};

/// Reads a JPEG, PNG, WebP, TIFF, GIF or BMP file as [C,H,W], and applies its EXIF orientation. An 8-bit
/// image gives uint8, and a 16-bit image gives int32. The channels are innermost in memory.
Tensor read_image(const std::string& path, const ReadImageOptions& options = {});

struct WriteImageOptions {
  /// The JPEG quality, from 1 to 100.
  int64_t quality = 90;
};

/// Writes `image`, [C,H,W] or [H,W], as a .png, .jpg or .bmp file. The image is uint8, or floating point, in
/// which case it is clamped to [0, 1]. An int32 image is written as a 16-bit PNG.
void write_image(const Tensor& image, const std::string& path, const WriteImageOptions& options = {});

}  // namespace tenon::data
