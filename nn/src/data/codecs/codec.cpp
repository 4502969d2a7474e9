#include "codec.h"

#include <cstring>

#include "core/src/tensor/raw_tensor.h"

namespace tenon::data {

void check_image_size(int64_t width, int64_t height, const ReadImageOptions& options,
                      std::optional<size_t> file_bytes) {
  // Deflate shrinks by at most 1,032, and a byte holds at most eight pixels. JPEG reaches less.
  constexpr int64_t kMostPixelsPerByte = 10'000;
  TENON_CHECK(width > 0 && height > 0, "the file is damaged: it gives the image a size of {} by {} pixels",
              width, height);
  TENON_CHECK(
      width <= options.max_pixels / height,
      "the image has {} by {} pixels, but max_pixels is {}; raise that option to read an image this large",
      width, height, options.max_pixels);
  TENON_CHECK(!file_bytes || width * height / kMostPixelsPerByte <= static_cast<int64_t>(*file_bytes),
              "the file is damaged: {} bytes cannot hold {} by {} pixels", *file_bytes, width, height);
}

void fail_to_decode(bool is_cut_short, std::string_view cause) {
  TENON_CHECK(!is_cut_short, "the file is cut short");
  TENON_FAIL("the file is damaged, or is a kind of image that Tenon cannot read: {}", cause);
}

std::vector<uint8_t*> rows_of(const Tensor& pixels) {
  auto* const first = static_cast<uint8_t*>(pixels.data_ptr());
  const int64_t row_bytes = pixels.nbytes() / pixels.size(0);
  std::vector<uint8_t*> rows(pixels.size(0));
  for (int64_t y = 0; y < std::ssize(rows); ++y) rows[y] = first + y * row_bytes;
  return rows;
}

Tensor values_of_samples(const Tensor& bytes, const detail::StoredType& type) {
  if (type.dtype == kUInt8) return bytes;
  Tensor values =
      detail::allocate({bytes.size(0), bytes.size(1), bytes.size(2) / type.size_bytes}, type.dtype);
  if (type.convert != nullptr) {
    type.convert(bytes.data_ptr(), values.data_ptr(), values.numel());
  } else {
    std::memcpy(values.data_ptr(), bytes.data_ptr(), bytes.nbytes());
  }
  return values;
}

// EXIF data begins as a TIFF file does: the byte order, 42, and the offset of a directory. That is a count
// and then entries of 12 bytes: a tag, a type, a count and a value.
int exif_orientation(std::string_view exif) {
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr uint32_t kLongType = 4;
  while (exif.starts_with("Exif") && exif.size() >= 6) exif.remove_prefix(6);
  const auto number_at = [&](size_t at, size_t bytes) {
    uint32_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= exif.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(exif[at + (exif[0] == 'M' ? i : bytes - 1 - i)]);
    }
    return value;
  };
  if (number_at(2, 2) != 42) return 1;
  const size_t directory = number_at(4, 4);
  for (size_t i = 0, entry = directory + 2; i < number_at(directory, 2); ++i, entry += 12) {
    if (number_at(entry, 2) != kOrientationTag) continue;
    return static_cast<int>(number_at(entry + 8, number_at(entry + 2, 2) == kLongType ? 4 : 2));
  }
  return 1;
}

}  // namespace tenon::data
