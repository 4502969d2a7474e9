// One decoder for each image format, and what they share. A decoder prints nothing, keeps no state, throws
// for a damaged file, and gives the first frame or page.
#pragma once

#include <csetjmp>
#include <string_view>

#include "core/src/io/stored_type.h"
#include "nn/src/data/pixels.h"
#include "tenon/data/images.h"

namespace tenon::data {

DecodedImage decode_bmp(std::string_view file, const ReadImageOptions& options);
DecodedImage decode_gif(std::string_view file, const ReadImageOptions& options);
DecodedImage decode_jpeg(std::string_view file, const ReadImageOptions& options);
DecodedImage decode_png(std::string_view file, const ReadImageOptions& options);
DecodedImage decode_tiff(std::string_view file, const ReadImageOptions& options);
DecodedImage decode_webp(std::string_view file, const ReadImageOptions& options);

/// `pixels` is contiguous uint8 [H,W,C] on the CPU. A PNG takes int32 too.
std::string encode_bmp(const Tensor& pixels);
std::string encode_jpeg(const Tensor& pixels, int quality);
std::string encode_png(const Tensor& pixels);

/// A decoder calls this before it allocates. A format whose compression has a limit gives `file_bytes`.
void check_image_size(int64_t width, int64_t height, const ReadImageOptions& options,
                      std::optional<size_t> file_bytes = std::nullopt);

/// Throws. A decoder that ran out of bytes may blame anything, so that cause comes first.
[[noreturn]] void fail_to_decode(bool is_cut_short, std::string_view cause);

/// 1, which is upright, if the EXIF data has no orientation or is damaged.
int exif_orientation(std::string_view exif);

/// A file in memory, for a library that reads through a callback.
struct MemoryReader {
  /// Returns whether there were that many bytes.
  bool read(void* out, size_t count) {
    const bool is_there = position <= bytes.size() && count <= bytes.size() - position;
    if (is_there) position += bytes.copy(static_cast<char*>(out), count, position);
    ran_out = ran_out || !is_there;
    return is_there;
  }

  std::string_view bytes;
  size_t position = 0;
  bool ran_out = false;
};

/// The start of each row of contiguous [H,W,C].
std::vector<uint8_t*> rows_of(const Tensor& pixels);

/// `bytes` is contiguous uint8 [H,W,N], with samples of `type` side by side. Returns [H,W,C] in its dtype.
Tensor values_of_samples(const Tensor& bytes, const detail::StoredType& type);

/// The sample at `index` in a row whose samples have up to 16 bits each, with the highest bit first.
inline uint32_t packed_sample(const uint8_t* row, int64_t index, int bits) {
  const int64_t end = (index + 1) * bits;
  uint32_t window = 0;
  for (int64_t byte = index * bits / 8; byte * 8 < end; ++byte) window = window << 8 | row[byte];
  return window >> (-end & 7) & ((1U << bits) - 1);
}

/// libjpeg and libpng report an error by jumping to `failure`, and then this returns false. The jump skips
/// destructors, so `calls` must make no object that has one.
template <class Calls>
bool completes(std::jmp_buf& failure, const Calls& calls) {
  if (setjmp(failure) != 0) return false;
  calls();
  return true;
}

}  // namespace tenon::data
