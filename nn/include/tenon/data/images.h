// Image files, through stb.
#pragma once

#include <string>

#include "tenon/tensor.h"

namespace tenon::data {

struct ReadImageOptions {
  /// 1 for grey, 2 for grey and alpha, 3 for RGB, 4 for RGBA, or 0 for those of the file. Alpha that is not
  /// asked for is dropped, as Pillow drops it.
  int64_t channels = 0;
  /// A larger image is refused before it is decoded.
  int64_t max_pixels = 200'000'000;
};

/// A JPEG, PNG, BMP or GIF file as uint8 [C,H,W]. The channels lie innermost in memory.
Tensor read_image(const std::string& path, const ReadImageOptions& options = {});

struct WriteImageOptions {
  /// Of a JPEG, from 1 to 100.
  int64_t quality = 90;
};

/// Writes [C,H,W] or [H,W] as .png, .jpg or .bmp. The image is uint8, or floating point, which is clamped to
/// 0..1.
void write_image(const Tensor& image, const std::string& path, const WriteImageOptions& options = {});

}  // namespace tenon::data
