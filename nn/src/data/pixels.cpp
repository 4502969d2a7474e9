#include "pixels.h"

#include <algorithm>
#include <cstring>

#include "core/src/tensor/raw_tensor.h"
#include "tenon/ops.h"

namespace tenon::data {
namespace {

using Rgba = std::array<uint32_t, 4>;

// Calls `body.operator()<N>()` with a count from 1 to 4 as a constant, so that its loops can be vectorised.
template <class Body>
void with_constant(int64_t count, const Body& body) {
  if (count == 1) return body.template operator()<1>();
  if (count == 2) return body.template operator()<2>();
  if (count == 3) return body.template operator()<3>();
  return body.template operator()<4>();
}

// The weights of ITU-R 601 add up to 2^16.
uint32_t grey_of(const Rgba& colour) {
  return (colour[0] * 19'595 + colour[1] * 38'470 + colour[2] * 7'471 + 0x8000) >> 16;
}

// `colour_at(i)` gives pixel i.
template <class T, class ColourAt>
void fill_pixels(const Tensor& result, const ColourAt colour_at) {
  T* const out = result.data_ptr<T>();
  const int64_t count = result.size(0) * result.size(1);
  with_constant(result.size(2), [&]<int Channels>() {
    T* __restrict pixel = out;
    for (int64_t i = 0; i < count; ++i, pixel += Channels) {
      Rgba colour = colour_at(i);
      if constexpr (Channels < 3) colour = {grey_of(colour), colour[3]};
      for (int c = 0; c < Channels; ++c) pixel[c] = static_cast<T>(colour[c]);
    }
  });
}

template <class T>
void convert(const DecodedImage& image, const Tensor& result) {
  const T* const in = image.pixels.data_ptr<T>();
  const int64_t channels = image.pixels.size(2);
  const uint32_t white = (1U << image.bits) - 1;
  if (image.palette) {
    const Palette& palette = *image.palette;
    return fill_pixels<T>(result, [=, &palette](int64_t i) -> Rgba {
      const auto [red, green, blue, alpha] = palette[in[i * channels]];
      return {red, green, blue, channels == 2 ? static_cast<uint32_t>(in[2 * i + 1]) : alpha};
    });
  }
  if (image.is_cmyk) {
    return fill_pixels<T>(result, [=](int64_t i) -> Rgba {
      const uint32_t light = white - in[4 * i + 3];
      const auto after = [&](uint32_t ink) { return light - (ink * light + white / 2) / white; };
      return {after(in[4 * i]), after(in[4 * i + 1]), after(in[4 * i + 2]), white};
    });
  }
  with_constant(channels, [&]<int Channels>() {
    fill_pixels<T>(result, [=](int64_t i) -> Rgba {
      const auto at = [&](int c) { return static_cast<uint32_t>(in[i * Channels + c]); };
      const uint32_t alpha = Channels % 2 == 0 ? at(Channels - 1) : white;
      return Channels < 3 ? Rgba{at(0), at(0), at(0), alpha} : Rgba{at(0), at(1), at(2), alpha};
    });
  });
}

}  // namespace

Palette black_palette() {
  Palette palette;
  palette.fill({0, 0, 0, 255});
  return palette;
}

Palette grey_palette() {
  Palette palette;
  for (int i = 0; i < 256; ++i) {
    const auto shade = static_cast<uint8_t>(i);
    palette[i] = {shade, shade, shade, 255};
  }
  return palette;
}

void reduce_to_uint8(DecodedImage& image) {
  if (image.pixels.dtype() == kUInt8) return;
  TENON_CHECK(image.bits > 0,
              "the image's values have no fixed range, so they cannot be scaled to uint8; read them with "
              "read_image's default options, and scale them yourself");
  const Tensor bytes = detail::allocate(image.pixels.sizes(), kUInt8);
  const int32_t* const values = image.pixels.data_ptr<int32_t>();
  std::transform(
      values, values + bytes.numel(), bytes.data_ptr<uint8_t>(),
      [dropped = image.bits - 8](int32_t value) { return static_cast<uint8_t>(value >> dropped); });
  image.pixels = bytes;
  image.bits = 8;
}

Tensor with_channels(const DecodedImage& image, int64_t channels) {
  const Tensor& pixels = image.pixels;
  if (channels == pixels.size(2) && !image.palette && !image.is_cmyk) return pixels;
  TENON_CHECK(image.bits > 0,
              "the image holds {} channels of raw values rather than colours, so the option channels must be "
              "0, which keeps them as they are",
              pixels.size(2));
  Tensor result = detail::allocate({pixels.size(0), pixels.size(1), channels}, pixels.dtype());
  pixels.dtype() == kUInt8 ? convert<uint8_t>(image, result) : convert<int32_t>(image, result);
  return result;
}

Tensor upright(const Tensor& pixels, int orientation) {
  if (orientation < 2 || orientation > 8) return pixels;
  const int64_t pixel_bytes = pixels.size(2) * pixels.element_size();
  // Where the result's first pixel lies in the stored image, and the steps in bytes to its neighbours.
  const char* corner = detail::host_bytes(pixels);
  std::array<int64_t, 2> sizes = {pixels.size(0), pixels.size(1)};
  std::array<int64_t, 2> steps = {sizes[1] * pixel_bytes, pixel_bytes};
  const auto mirror = [&](int axis) {
    corner += (sizes[axis] - 1) * steps[axis];
    steps[axis] = -steps[axis];
  };
  if (orientation >= 5) {
    std::swap(sizes[0], sizes[1]);
    std::swap(steps[0], steps[1]);
  }
  // Of each four, the second and third are mirrored from left to right, and the last two from top to bottom.
  const int place = (orientation - 1) % 4;
  if (place == 1 || place == 2) mirror(1);
  if (place >= 2) mirror(0);

  Tensor result = detail::allocate({sizes[0], sizes[1], pixels.size(2)}, pixels.dtype());
  const auto copy = [=, out = detail::host_bytes(result)](auto bytes) {
    // Bands of columns keep a transposition in the cache.
    const int64_t band = orientation >= 5 ? 64 : sizes[1];
    for (int64_t left = 0; left < sizes[1]; left += band) {
      for (int64_t row = 0; row < sizes[0]; ++row) {
        for (int64_t column = left, end = std::min(left + band, sizes[1]); column < end; ++column) {
          std::memcpy(out + (row * sizes[1] + column) * bytes, corner + row * steps[0] + column * steps[1],
                      bytes);
        }
      }
    }
  };
  pixel_bytes > 4
      ? copy(pixel_bytes)
      : with_constant(pixel_bytes, [&]<int Bytes>() { copy(std::integral_constant<int64_t, Bytes>()); });
  return result;
}

void check_16_bit_range(const Tensor& image) {
  if (image.numel() == 0) return;
  const auto least = image.min().item<int64_t>();
  const auto most = image.max().item<int64_t>();
  TENON_CHECK(
      least >= 0 && most <= kWhite16,
      "an int32 image must have 16-bit values, from 0 to {}, got {} to {}; convert it to floating point",
      kWhite16, least, most);
}

}  // namespace tenon::data
