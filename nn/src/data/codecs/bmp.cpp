// No maintained library for BMP is packaged, so stb writes it, and reads pixels of 16 and 32 bits. It cannot
// give a palette's indices, and is slow on plain BGR. Those two kinds of row need only be copied.

#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <memory>

#include "codec.h"
#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"

namespace tenon::data {
namespace {

constexpr int64_t kFileHeaderBytes = 14;

struct Header {
  explicit Header(std::string_view file) {
    const auto number_at = [&](size_t at, size_t bytes) {
      if (at + bytes > file.size()) fail_to_decode(true, "");
      int32_t value = 0;
      std::memcpy(&value, &file[at], bytes);
      return int64_t{value};
    };
    pixels_at = number_at(10, 4);
    palette_at = kFileHeaderBytes + number_at(14, 4);
    // OS/2's header is shorter, and its colours take three bytes in place of four.
    const bool is_os2 = palette_at == kFileHeaderBytes + 12;
    colour_bytes = is_os2 ? 3 : 4;
    width = is_os2 ? number_at(18, 2) : number_at(18, 4);
    const int64_t signed_height = is_os2 ? number_at(20, 2) : number_at(22, 4);
    height = std::abs(signed_height);
    starts_at_top = signed_height < 0;
    bits = static_cast<int>(number_at(is_os2 ? 24 : 28, 2));
    compression = is_os2 ? 0 : number_at(30, 4);
  }

  int64_t row_bytes() const { return detail::round_up(width * bits, 32) / 8; }
  /// `y` counts from the top.
  const uint8_t* row(std::string_view file, int64_t y) const {
    return reinterpret_cast<const uint8_t*>(file.data()) + pixels_at +
           (starts_at_top ? y : height - 1 - y) * row_bytes();
  }

  int64_t pixels_at, palette_at, colour_bytes, width, height, compression;
  int bits;
  bool starts_at_top;
};

DecodedImage decode_indices(std::string_view file, const Header& header) {
  const auto* const bytes = reinterpret_cast<const uint8_t*>(file.data());
  Palette palette = black_palette();
  const int64_t colours =
      std::min<int64_t>((header.pixels_at - header.palette_at) / header.colour_bytes, 1 << header.bits);
  for (int64_t i = 0; i < colours; ++i) {
    const uint8_t* const bgr = bytes + header.palette_at + i * header.colour_bytes;
    palette[i] = {bgr[2], bgr[1], bgr[0], 255};
  }
  DecodedImage image{.pixels = detail::allocate({header.height, header.width, 1}, kUInt8),
                     .palette = palette};
  auto* index = image.pixels.data_ptr<uint8_t>();
  for (int64_t y = 0; y < header.height; ++y) {
    const uint8_t* const row = header.row(file, y);
    if (header.bits == 8) index = std::copy_n(row, header.width, index);
    for (int64_t x = 0; header.bits < 8 && x < header.width; ++x)
      *index++ = packed_sample(row, x, header.bits);
  }
  // A black-and-white image has a palette only because the format has no grey.
  if (header.bits == 1 && palette[0] == grey_palette()[0] && palette[1] == grey_palette()[255]) {
    return {with_channels(image, 1)};
  }
  return image;
}

Tensor decode_bgr(std::string_view file, const Header& header) {
  Tensor pixels = detail::allocate({header.height, header.width, 3}, kUInt8);
  auto* rgb = pixels.data_ptr<uint8_t>();
  for (int64_t y = 0; y < header.height; ++y) {
    const uint8_t* bgr = header.row(file, y);
    for (const uint8_t* end = bgr + 3 * header.width; bgr < end; bgr += 3)
      rgb = std::reverse_copy(bgr, bgr + 3, rgb);
  }
  return pixels;
}

}  // namespace

DecodedImage decode_bmp(std::string_view file, const ReadImageOptions& options) {
  constexpr int64_t kBitFields = 3;
  const Header header(file);
  check_image_size(header.width, header.height, options);
  TENON_CHECK(header.compression == 0 || (header.compression == kBitFields && header.bits > 8),
              "the file is a compressed BMP, which Tenon cannot read; convert it to PNG");
  if (header.bits < 1 || header.bits > 32 || header.palette_at <= kFileHeaderBytes ||
      header.pixels_at < header.palette_at) {
    fail_to_decode(false, "the BMP header is invalid");
  }
  // stb would make up the pixels that are missing. The last row may lack its padding.
  const int64_t room = std::ssize(file) - header.pixels_at - detail::ceil_div(header.width * header.bits, 8);
  if (room < 0 || room / header.row_bytes() < header.height - 1) fail_to_decode(true, "");
  if (header.bits <= 8) return decode_indices(file, header);
  if (header.bits == 24) return {decode_bgr(file, header)};

  TENON_CHECK(file.size() <= INT_MAX, "the BMP file has {} bytes, but the limit is {}", file.size(), INT_MAX);
  int width = 0;
  int height = 0;
  int channels = 0;
  // Without bit fields, a fourth byte is padding and not alpha.
  const int wanted = header.compression == kBitFields ? 0 : 3;
  const std::unique_ptr<stbi_uc, void (*)(void*)> decoded(
      stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(file.data()), static_cast<int>(file.size()),
                            &width, &height, &channels, wanted),
      stbi_image_free);
  if (!decoded) fail_to_decode(false, stbi_failure_reason() != nullptr ? stbi_failure_reason() : "");
  const Tensor pixels = detail::allocate({height, width, wanted == 0 ? channels : wanted}, kUInt8);
  std::memcpy(pixels.data_ptr(), decoded.get(), pixels.nbytes());
  return {pixels};
}

std::string encode_bmp(const Tensor& pixels) {
  std::string file;
  const auto append = [](void* text, void* bytes, int count) {
    static_cast<std::string*>(text)->append(static_cast<const char*>(bytes), count);
  };
  // stb would drop the alpha of a grey image.
  const Tensor colours = pixels.size(2) == 2 ? with_channels({pixels}, 4) : pixels;
  const auto size = [&](int axis) { return static_cast<int>(colours.size(axis)); };
  TENON_CHECK(stbi_write_bmp_to_func(append, &file, size(1), size(0), size(2), colours.data_ptr()) != 0,
              "out of memory");
  return file;
}

}  // namespace tenon::data
