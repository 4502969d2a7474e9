// An image as its file holds it, and the conversions that all formats share. The arithmetic is Pillow's.
#pragma once

#include <array>
#include <optional>

#include "tenon/tensor.h"

namespace tenon::data {

/// The value of white in an int32 image.
inline constexpr int32_t kWhite16 = 65'535;

/// Red, green, blue and alpha for each index.
using Palette = std::array<std::array<uint8_t, 4>, 256>;

struct DecodedImage {
  /// Contiguous [H,W,C]: grey, grey and alpha, RGB or RGBA, unless a field below says otherwise.
  Tensor pixels;
  /// White is 2^bits - 1. It is 0 for measurements, which have no fixed range or no colours.
  int bits = 8;
  /// The first channel then holds indices, and a second one alpha.
  std::optional<Palette> palette = std::nullopt;
  bool is_cmyk = false;
  /// EXIF's number for how the pixels must be turned and mirrored.
  int orientation = 1;
};

/// All black and opaque.
Palette black_palette();
/// Each index is its own shade of grey.
Palette grey_palette();

/// Keeps the top eight bits of each value.
void reduce_to_uint8(DecodedImage& image);

/// [H,W,channels], with 1 for grey, 2 for grey and alpha, 3 for RGB and 4 for RGBA.
Tensor with_channels(const DecodedImage& image, int64_t channels);

/// Contiguous `pixels`, as they are meant to be seen.
Tensor upright(const Tensor& pixels, int orientation);

/// Throws unless an int32 image has the 16-bit values that it stands for.
void check_16_bit_range(const Tensor& image);

}  // namespace tenon::data
