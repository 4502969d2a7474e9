#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

#include <algorithm>
#include <climits>
#include <memory>
#include <string_view>

#include "extension.h"
#include "file.h"
#include "tenon/data/images.h"
#include "tenon/ops.h"

namespace tenon::data {
namespace {

// Deflate shrinks by at most 1,032, and a byte holds at most eight pixels. JPEG reaches less.
constexpr int64_t kMostPixelsPerByte = 10'000;
constexpr int64_t kLongestJpegSide = 65'535;
// How JPEG, PNG, BMP and GIF begin. stb knows more formats, but overruns its buffer on some of them. One byte
// would not do: a TGA file may begin with any, and only its second must be 0 or 1.
constexpr std::string_view kSignatures[] = {"\xFF\xD8", "\x89P", "BM", "GI"};

// Past the end of a BMP or GIF file stb makes up pixels, so it reads through this, which notices.
struct Source {
  static int read(void* self, char* out, int wanted) {
    Source& source = *static_cast<Source*>(self);
    const size_t count = source.rest.copy(out, wanted);
    source.rest.remove_prefix(count);
    source.ran_out = source.ran_out || count == 0;
    return static_cast<int>(count);
  }
  static void skip(void* self, int count) {
    std::string_view& rest = static_cast<Source*>(self)->rest;
    rest.remove_prefix(std::min<size_t>(count, rest.size()));
  }
  static int at_end(void* self) { return static_cast<Source*>(self)->rest.empty(); }
  static constexpr stbi_io_callbacks kCallbacks = {read, skip, at_end};

  std::string_view rest;
  bool ran_out = false;
};

Tensor as_bytes(const Tensor& image) {
  if (image.dtype() == kUInt8) return image;
  TENON_CHECK(image.is_floating_point(), "the image must be uint8 or floating point, got {}", image.dtype());
  TENON_CHECK(!image.isnan().any().item<bool>(), "the image holds NaN");
  return image.detach().to(kFloat32).mul(255).round_().clamp_(0, 255).to(kUInt8);
}

}  // namespace

Tensor read_image(const std::string& path, const ReadImageOptions& options) try {
  TENON_CHECK(options.channels >= 0 && options.channels <= 4, "channels must be from 0 to 4, got {}",
              options.channels);
  const detail::InputFile file(path);
  TENON_CHECK(file.size_bytes() <= INT_MAX, "it has {} bytes, and the limit is {}", file.size_bytes(),
              INT_MAX);
  const std::string bytes = file.read_up_to(0, file.size_bytes());
  const auto* encoded = reinterpret_cast<const stbi_uc*>(bytes.data());
  const auto length = static_cast<int>(bytes.size());
  int width = 0;
  int height = 0;
  int channels = 0;
  const bool is_known = std::ranges::count(kSignatures, std::string_view(bytes).substr(0, 2)) > 0;
  TENON_CHECK(is_known && stbi_info_from_memory(encoded, length, &width, &height, &channels) != 0,
              "its {} bytes are not a JPEG, PNG, BMP or GIF image that can be read", length);
  // A BMP that is stored from the top has a negative height.
  const int64_t pixels = std::abs(int64_t{width} * height);
  TENON_CHECK(pixels <= options.max_pixels, "it has {} by {} pixels, and max_pixels is {}", width, height,
              options.max_pixels);
  TENON_CHECK(pixels > 0 && pixels <= kMostPixelsPerByte * length,
              "it is damaged: {} bytes cannot hold {} by {} pixels", length, width, height);

  Source source{bytes};
  const std::unique_ptr<stbi_uc, void (*)(void*)> decoded(
      stbi_load_from_callbacks(&Source::kCallbacks, &source, &width, &height, &channels,
                               static_cast<int>(options.channels)),
      stbi_image_free);
  TENON_CHECK(!source.ran_out, "it is cut short, at {} bytes", length);
  TENON_CHECK(decoded, "it is damaged: {}", stbi_failure_reason() ? stbi_failure_reason() : "");
  return from_blob(decoded.get(), {height, width, options.channels == 0 ? channels : options.channels},
                   kUInt8)
      .permute({2, 0, 1})
      .clone();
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
  const Tensor pixels = as_bytes(planes).permute({1, 2, 0}).cpu().contiguous();
  const auto height = static_cast<int>(pixels.size(0));
  const auto width = static_cast<int>(pixels.size(1));
  const auto channels = static_cast<int>(pixels.size(2));

  std::string encoded;
  const auto append = [](void* text, void* bytes, int count) {
    static_cast<std::string*>(text)->append(static_cast<const char*>(bytes), count);
  };
  const std::string extension = extension_of(path);
  int succeeded = 0;
  if (extension == ".png") {
    succeeded = stbi_write_png_to_func(append, &encoded, width, height, channels, pixels.data_ptr(), 0);
  } else if (extension == ".bmp") {
    succeeded = stbi_write_bmp_to_func(append, &encoded, width, height, channels, pixels.data_ptr());
  } else {
    TENON_CHECK(extension == ".jpg" || extension == ".jpeg",
                "the name must end in .png, .jpg, .jpeg or .bmp");
    TENON_CHECK(channels % 2 == 1 && std::max(width, height) <= kLongestJpegSide,
                "a JPEG has 1 or 3 channels and sides of at most {}, got shape {}", kLongestJpegSide,
                image.sizes());
    succeeded = stbi_write_jpg_to_func(append, &encoded, width, height, channels, pixels.data_ptr(),
                                       static_cast<int>(options.quality));
  }
  TENON_CHECK(succeeded != 0, "out of memory");
  detail::AtomicOutputFile file(path);
  file.write(encoded);
  file.commit();
} catch (...) {
  detail::rethrow_in("write_image: " + path);
}

}  // namespace tenon::data
