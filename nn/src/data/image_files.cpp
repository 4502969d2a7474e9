#include <algorithm>
#include <climits>

#include "core/src/io/file.h"
#include "core/src/tensor/raw_tensor.h"
#include "extension.h"
#include "nn/src/data/codecs/codec.h"
#include "tenon/ops.h"

namespace tenon::data {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kLongestJpegSide = 65'500;

using Decoder = DecodedImage (*)(std::string_view file, const ReadImageOptions& options);

// The first bytes decide, whatever the name says.
Decoder decoder_for(const detail::InputFile& file) {
  const std::string start = file.read_up_to(0, 12);
  if (start.starts_with("\xFF\xD8")) return decode_jpeg;
  if (start.starts_with("\x89PNG")) return decode_png;
  if (start.starts_with("RIFF") && start.ends_with("WEBP")) return decode_webp;
  if (start.starts_with("GIF8")) return decode_gif;
  if (start.starts_with("BM")) return decode_bmp;
  // TIFF and BigTIFF, in each byte order.
  for (const std::string_view mark : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (start.starts_with(mark)) return decode_tiff;
  }
  TENON_CHECK(
      start.find("ftyp") != 4,
      "the file is a HEIC or AVIF image or a video, which Tenon cannot read; convert it to JPEG or PNG");
  TENON_FAIL("the file ({} bytes) is not a JPEG, PNG, WebP, TIFF, GIF or BMP image", file.size_bytes());
}

Tensor as_integers(const Tensor& image) {
  if (image.dtype() == kInt32) check_16_bit_range(image);
  if (image.dtype() == kUInt8 || image.dtype() == kInt32) return image;
  TENON_CHECK(image.is_floating_point(), "the image must be uint8, int32 or floating point, got {}",
              image.dtype());
  TENON_CHECK(!image.isnan().any().item<bool>(), "the image holds NaN");
  return image.detach().to(kFloat32).mul(255).round_().clamp_(0, 255).to(kUInt8);
}

std::string encode(const Tensor& pixels, const std::string& extension, int quality) {
  if (extension == ".png") return encode_png(pixels);
  TENON_CHECK(extension == ".jpg" || extension == ".jpeg" || extension == ".bmp",
              "the file name must end in .png, .jpg, .jpeg or .bmp");
  TENON_CHECK(pixels.dtype() == kUInt8,
              "an int32 image is written with 16 bits per value, which only a .png file can hold; write a "
              ".png, or convert the image to uint8");
  if (extension == ".bmp") return encode_bmp(pixels);
  TENON_CHECK(pixels.size(2) % 2 == 1 && std::max(pixels.size(0), pixels.size(1)) <= kLongestJpegSide,
              "a JPEG must have 1 or 3 channels and a height and width of at most {}, got shape [{}, {}, {}]",
              kLongestJpegSide, pixels.size(2), pixels.size(0), pixels.size(1));
  return encode_jpeg(pixels, quality);
}

}  // namespace

Tensor read_image(const std::string& path, const ReadImageOptions& options) try {
  TENON_CHECK(options.channels >= 0 && options.channels <= 4, "channels must be from 0 to 4, got {}",
              options.channels);
  const detail::InputFile file(path);
  const Decoder decode = decoder_for(file);
  // A tensor's memory is cached and is not cleared first, which an uncompressed image feels.
  const Tensor bytes = detail::allocate({file.size_bytes()}, kUInt8);
  file.read(0, bytes.data_ptr(), bytes.nbytes());
  DecodedImage image = decode({detail::host_bytes(bytes), static_cast<size_t>(bytes.nbytes())}, options);
  if (options.as_uint8) reduce_to_uint8(image);
  const Tensor pixels = upright(options.channels == 0 ? image.pixels : with_channels(image, options.channels),
                                image.orientation);
  // The result is no view, as far as autograd knows.
  return detail::alias(pixels.permute({2, 0, 1}));
} catch (...) {
  detail::rethrow_in("read_image: " + path);
}

void write_image(const Tensor& image, const std::string& path, const WriteImageOptions& options) try {
  const Tensor planes = image.dim() == 2 ? image.unsqueeze(0) : image;
  TENON_CHECK(
      planes.dim() == 3 && planes.size(0) <= 4 && planes.numel() > 0 && planes.numel() <= INT_MAX / 4,
      "the image must be [H,W], or [C,H,W] with 1 to 4 channels, and have 1 to {} values; got shape {}",
      INT_MAX / 4, image.sizes());
  TENON_CHECK(options.quality >= 1 && options.quality <= 100, "quality must be from 1 to 100, got {}",
              options.quality);
  const Tensor pixels = as_integers(planes).permute({1, 2, 0}).cpu().contiguous();
  const std::string encoded = encode(pixels, extension_of(path), static_cast<int>(options.quality));
  detail::AtomicOutputFile file(path);
  file.write(encoded);
  file.commit();
} catch (...) {
  detail::rethrow_in("write_image: " + path);
}

}  // namespace tenon::data
