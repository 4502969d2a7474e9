// libtiff's one call for a whole image gives 8-bit RGBA, which loses depth and indices. So it serves only for
// the colour spaces that need converting, and other images are put together from their strips or tiles.

#include <file_libraries.h>
#include <tiffio.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "codec.h"
#include "core/src/device/shared_library.h"
#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"

#define TENON_TIFF(name) TENON_LOADED(libtiff, TIFF##name)

namespace tenon::data {
namespace {

// A tile may reach beyond the image, but not by so much that a small image takes a lot of memory.
constexpr int64_t kPixelsOfAnyTile = 4096 * 4096;
// libtiff reports an error if these run out of data.
constexpr uint16_t kStrictCompressions[] = {COMPRESSION_NONE,          COMPRESSION_LZW,
                                            COMPRESSION_ADOBE_DEFLATE, COMPRESSION_DEFLATE,
                                            COMPRESSION_PACKBITS,      COMPRESSION_ZSTD};

detail::SharedLibrary libtiff() { return {TENON_TIFF_LIBRARY}; }

// The first page of a file in memory.
class Tiff {
 public:
  explicit Tiff(std::string_view file) : reader_{file}, tiff_(nullptr, TENON_TIFF(Close)) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TENON_TIFF(OpenOptionsAlloc)(),
                                                                               TENON_TIFF(OpenOptionsFree));
    TENON_CHECK(options, "out of memory");
    TENON_TIFF(OpenOptionsSetErrorHandlerExtR)(options.get(), on_error, this);
    TENON_TIFF(OpenOptionsSetWarningHandlerExtR)(options.get(), on_warning, this);
    const auto read = [](thandle_t reader, void* bytes, tmsize_t count) {
      return static_cast<MemoryReader*>(reader)->read(bytes, count) ? count : 0;
    };
    const auto seek = [](thandle_t reader, toff_t offset, int origin) -> toff_t {
      auto& [bytes, position, ran_out] = *static_cast<MemoryReader*>(reader);
      return position = offset + (origin == SEEK_SET ? 0 : origin == SEEK_CUR ? position : bytes.size());
    };
    const auto size = [](thandle_t reader) -> toff_t {
      return static_cast<MemoryReader*>(reader)->bytes.size();
    };
    const auto close = [](thandle_t /*reader*/) { return 0; };
    tiff_.reset(TENON_TIFF(ClientOpenExt)("TIFF", "r", &reader_, read, read, seek, close, size, nullptr,
                                          nullptr, options.get()));
    if (!tiff_) fail_to_decode(reader_.ran_out, cause_);
    // A damaged tag that the pixels do not need is no error.
    cause_[0] = '\0';
    reader_.ran_out = false;
  }
  Tiff(const Tiff&) = delete;
  Tiff& operator=(const Tiff&) = delete;
  ~Tiff() = default;

  TIFF* get() const { return tiff_.get(); }

  /// `T` must be the type that libtiff gives this tag.
  template <class T>
  T field(uint32_t tag, T absent = 0) const {
    TENON_TIFF(GetFieldDefaulted)(get(), tag, &absent);
    return absent;
  }

  /// What the first channel after the colours means. Where the file does not say, it is alpha.
  int first_extra_channel() const {
    uint16_t count = 0;
    uint16_t* kinds = nullptr;
    TENON_TIFF(GetField)(get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
    return count > 0 && !lacks_extra_samples_ ? kinds[0] : EXTRASAMPLE_UNASSALPHA;
  }

  /// Some of libtiff's decoders report an error and go on.
  void check(bool succeeded) const {
    if (!succeeded || cause_[0] != '\0') fail_to_decode(reader_.ran_out, cause_);
  }

 private:
  // A handler that returns 1 keeps libtiff from printing.
  [[gnu::format(printf, 4, 0)]] static int on_error(TIFF* /*tiff*/, void* self, const char* /*module*/,
                                                    const char* format, va_list values) {
    auto& cause = static_cast<Tiff*>(self)->cause_;
    if (cause[0] == '\0') std::vsnprintf(cause, sizeof cause, format, values);
    return 1;
  }
  static int on_warning(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format,
                        va_list /*values*/) {
    // libtiff makes up that tag where a file lacks it, and says so only here.
    if (std::strstr(format, "as ExtraSamples") != nullptr)
      static_cast<Tiff*>(self)->lacks_extra_samples_ = true;
    return 1;
  }

  MemoryReader reader_;
  char cause_[200] = {};
  bool lacks_extra_samples_ = false;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_;
};

// A block is a tile, or a strip of whole rows. It holds all the channels of its pixels, or one of them.
struct Layout {
  explicit Layout(const Tiff& tiff)
      : width(tiff.field<uint32_t>(TIFFTAG_IMAGEWIDTH)),
        height(tiff.field<uint32_t>(TIFFTAG_IMAGELENGTH)),
        channels(tiff.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL)),
        bits(tiff.field<uint16_t>(TIFFTAG_BITSPERSAMPLE)),
        is_tiled(TENON_TIFF(IsTiled)(tiff.get()) != 0),
        block_width(is_tiled ? tiff.field<uint32_t>(TIFFTAG_TILEWIDTH) : width),
        block_height(is_tiled ? tiff.field<uint32_t>(TIFFTAG_TILELENGTH)
                              : std::min<int64_t>(tiff.field<uint32_t>(TIFFTAG_ROWSPERSTRIP), height)),
        block_channels(tiff.field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? 1 : channels) {}

  int64_t sample_bytes() const { return detail::ceil_div(bits, 8); }
  int64_t block_row_bytes() const { return detail::ceil_div(block_width * block_channels * bits, 8); }

  int64_t width, height, channels;
  int bits;
  bool is_tiled;
  int64_t block_width, block_height, block_channels;
};

void check_layout(const Layout& layout, const ReadImageOptions& options) {
  check_image_size(layout.width, layout.height, options);
  const int64_t pixels = layout.width * layout.height;
  const int64_t weight = detail::ceil_div(layout.channels, 4);
  TENON_CHECK(weight > 0 && pixels <= options.max_pixels / weight,
              "the image has {} by {} pixels of {} channels, but max_pixels allows {} pixels of up to four "
              "channels, and fewer pixels when there are more channels",
              layout.width, layout.height, layout.channels, options.max_pixels);
  const int64_t any_tile = std::min(kPixelsOfAnyTile, options.max_pixels) / weight;
  const uint64_t block_pixels = static_cast<uint64_t>(layout.block_width) * layout.block_height;
  TENON_CHECK(block_pixels > 0 && (std::cmp_less_equal(block_pixels, any_tile) ||
                                   std::cmp_less_equal(block_pixels / 4, pixels)),
              "the TIFF file is stored in blocks of {} by {} pixels (tiles or strips), which are empty or "
              "too large for an image of {} by {}",
              layout.block_width, layout.block_height, layout.width, layout.height);
}

// Copies `pixels` pixels of a block's row to `out`, which points at their first channel in the image.
void copy_row(const Layout& layout, const uint8_t* row, int64_t pixels, uint8_t* out) {
  const int64_t width = layout.sample_bytes();
  const int64_t samples = pixels * layout.block_channels;
  const int64_t step = width * layout.channels / layout.block_channels;
  if (layout.bits % 8 != 0) {
    for (int64_t i = 0; i < samples; ++i) {
      const uint32_t sample = packed_sample(row, i, layout.bits);
      out[i * step] = sample;
      if (width == 2) out[i * step + 1] = sample >> 8;
    }
  } else if (step == width) {
    std::memcpy(out, row, samples * width);
  } else {
    for (int64_t byte = 0; byte < width; ++byte) {
      for (int64_t i = 0; i < samples; ++i) out[i * step + byte] = row[i * width + byte];
    }
  }
}

// [H,W,C], with the values that the file holds.
Tensor read_samples(const Tiff& tiff, const Layout& layout) {
  const auto format = tiff.field<uint16_t>(TIFFTAG_SAMPLEFORMAT);
  const bool is_unsigned = format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID;
  const char* const kind = is_unsigned                     ? "u"
                           : format == SAMPLEFORMAT_INT    ? "i"
                           : format == SAMPLEFORMAT_IEEEFP ? "f"
                                                           : "c";
  const auto* type =
      detail::find_stored_type(&detail::StoredType::numpy, kind + std::to_string(layout.sample_bytes()));
  TENON_CHECK(type && (layout.bits % 8 == 0 || (is_unsigned && layout.bits < 16)),
              "the TIFF file's samples have {} bits in sample format {}, which Tenon cannot read",
              layout.bits, format);

  const int64_t pixel_bytes = layout.channels * type->size_bytes;
  const Tensor samples = detail::allocate({layout.height, layout.width, pixel_bytes}, kUInt8);
  const Tensor block = detail::allocate({layout.block_height, layout.block_row_bytes()}, kUInt8);
  auto* const decoded = block.data_ptr<uint8_t>();
  const auto decode = layout.is_tiled ? TENON_TIFF(ReadEncodedTile) : TENON_TIFF(ReadEncodedStrip);
  // A decoder that stops early without an error must not leave what the memory held before. For the others it
  // stays untouched, so that a small file that claims a large image costs nothing.
  const bool may_stop_early =
      std::ranges::count(kStrictCompressions, tiff.field<uint16_t>(TIFFTAG_COMPRESSION)) == 0;
  uint32_t number = 0;
  for (int64_t channel = 0; channel < layout.channels; channel += layout.block_channels) {
    for (int64_t top = 0; top < layout.height; top += layout.block_height) {
      const int64_t rows = std::min(layout.block_height, layout.height - top);
      for (int64_t left = 0; left < layout.width; left += layout.block_width) {
        if (may_stop_early) std::memset(decoded, 0, rows * layout.block_row_bytes());
        tiff.check(decode(tiff.get(), number++, decoded, block.nbytes()) >= rows * layout.block_row_bytes());
        uint8_t* const corner = samples.data_ptr<uint8_t>() + (top * layout.width + left) * pixel_bytes +
                                channel * type->size_bytes;
        for (int64_t y = 0; y < rows; ++y) {
          copy_row(layout, decoded + y * layout.block_row_bytes(),
                   std::min(layout.block_width, layout.width - left),
                   corner + y * layout.width * pixel_bytes);
        }
      }
    }
  }
  return values_of_samples(samples, *type);
}

Tensor read_converted_rgb(const Tiff& tiff, const Layout& layout) {
  const Tensor rgba = detail::allocate({layout.height, layout.width, 4}, kUInt8);
  // Asking for the file's own orientation leaves the pixels as they are stored.
  tiff.check(TENON_TIFF(ReadRGBAImageOriented)(
                 tiff.get(), layout.width, layout.height, static_cast<uint32_t*>(rgba.data_ptr()),
                 tiff.field<uint16_t>(TIFFTAG_ORIENTATION), /*stop_on_error*/ 1) != 0);
  return with_channels({rgba}, 3);
}

Palette palette_of(const Tiff& tiff, int bits) {
  uint16_t* red = nullptr;
  uint16_t* green = nullptr;
  uint16_t* blue = nullptr;
  tiff.check(TENON_TIFF(GetField)(tiff.get(), TIFFTAG_COLORMAP, &red, &green, &blue) != 0);
  Palette palette = black_palette();
  const auto top_byte = [](uint16_t value) { return static_cast<uint8_t>(value >> 8); };
  for (int i = 0; i < 1 << bits; ++i)
    palette[i] = {top_byte(red[i]), top_byte(green[i]), top_byte(blue[i]), 255};
  return palette;
}

// Samples of under eight bits are stretched to 0..255.
void scale_bytes(const Tensor& pixels, int bits, bool zero_is_white) {
  auto* const values = pixels.data_ptr<uint8_t>();
  const int64_t count = pixels.numel();
  if (bits < 8) {
    std::array<uint8_t, 128> stretched{};
    for (int i = 0; i < 1 << bits; ++i) stretched[i] = i * 255 / ((1 << bits) - 1);
    for (int64_t i = 0; i < count; ++i) values[i] = stretched[values[i]];
  }
  for (int64_t i = 0, step = pixels.size(2); zero_is_white && i < count; i += step)
    values[i] = 255 - values[i];
}

template <class T>
void divide_by_alpha(const DecodedImage& image) {
  const int64_t white = (1 << image.bits) - 1;
  const int64_t colours = image.pixels.size(2) - 1;
  T* pixel = image.pixels.data_ptr<T>();
  for (const T* end = pixel + image.pixels.numel(); pixel < end; pixel += colours + 1) {
    for (int64_t c = 0; c < colours; ++c) {
      pixel[c] = static_cast<T>(pixel[colours] == 0 ? 0 : std::min(pixel[c] * white / pixel[colours], white));
    }
  }
}

// Says what the channels mean, as Pillow does. Those that Pillow cannot open are measurements.
DecodedImage interpret(const Tiff& tiff, const Tensor& samples, int photometric, int bits) {
  const bool is_unsigned = tiff.field<uint16_t>(TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_UINT;
  const bool is_grey = photometric == PHOTOMETRIC_MINISBLACK || photometric == PHOTOMETRIC_MINISWHITE;
  const bool is_cmyk = photometric == PHOTOMETRIC_SEPARATED;
  const bool has_palette = photometric == PHOTOMETRIC_PALETTE;
  const int64_t colours = is_cmyk ? 4 : photometric == PHOTOMETRIC_RGB ? 3 : 1;
  const int64_t extras = samples.size(2) - colours;
  const int extra = tiff.first_extra_channel();
  const bool has_alpha = !is_cmyk && extras > 0 && extra != EXTRASAMPLE_UNSPECIFIED;
  const bool has_bands = is_grey && extras > (has_alpha ? 1 : 0);
  if (!is_unsigned || bits > (has_palette ? 8 : 16) || extras < 0 || has_bands) {
    const bool is_narrow = samples.dtype() == kInt8 || samples.dtype() == kInt16;
    return {.pixels = is_narrow ? detail::contiguous_on_host(samples, kInt32) : samples, .bits = 0};
  }

  DecodedImage image{.pixels = samples.narrow(2, 0, colours + (has_alpha ? 1 : 0)).contiguous(),
                     .bits = std::max(bits, 8),
                     .is_cmyk = is_cmyk};
  if (has_palette) {
    image.palette = palette_of(tiff, bits);
    return image;
  }
  if (bits <= 8) scale_bytes(image.pixels, bits, photometric == PHOTOMETRIC_MINISWHITE);
  if (has_alpha && extra == EXTRASAMPLE_ASSOCALPHA)
    bits <= 8 ? divide_by_alpha<uint8_t>(image) : divide_by_alpha<int32_t>(image);
  return image;
}

}  // namespace

DecodedImage decode_tiff(std::string_view file, const ReadImageOptions& options) {
  const Tiff tiff(file);
  const Layout layout(tiff);
  check_layout(layout, options);
  const auto photometric = tiff.field<uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  const bool needs_converting = photometric > PHOTOMETRIC_SEPARATED && layout.channels > 1;
  DecodedImage image = needs_converting
                           ? DecodedImage{read_converted_rgb(tiff, layout)}
                           : interpret(tiff, read_samples(tiff, layout), photometric, layout.bits);
  image.orientation = tiff.field<uint16_t>(TIFFTAG_ORIENTATION);
  return image;
}

}  // namespace tenon::data
