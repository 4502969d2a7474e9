// Reading and writing image files.
#pragma once

#include <string>

#include "tenon/tensor.h"

namespace tenon::data {

struct ReadImageOptions {
  /// 1 for grey, 2 for grey and alpha, 3 for RGB, 4 for RGBA, or 0 for those of the file, which may be
  /// the indices into a palette, or CMYK. Alpha that is not asked for is dropped, as Pillow drops it.
  int64_t channels = 0;
  /// A larger image is refused before it is decoded.
  int64_t max_pixels = 200'000'000;
  /// Whether a 16-bit image is reduced to uint8.
  bool as_uint8 = false;
};

/// A JPEG, PNG, WebP, TIFF, GIF or BMP file as [C,H,W], turned as its EXIF orientation says. An 8-bit image
/// is uint8 and a 16-bit one int32. The channels lie innermost in memory.
Tensor read_image(const std::string& path, const ReadImageOptions& options = {});

struct WriteImageOptions {
  /// Of a JPEG, from 1 to 100.
  int64_t quality = 90;
};

/// Writes [C,H,W] or [H,W] as .png, .jpg or .bmp. The image is uint8, or floating point, which is clamped to
/// 0..1. An int32 image makes a 16-bit PNG.
void write_image(const Tensor& image, const std::string& path, const WriteImageOptions& options = {});

}  // namespace tenon::data
