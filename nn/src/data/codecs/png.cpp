#include <file_libraries.h>
#include <png.h>
#include <zlib.h>

#include <cstdio>

#include "codec.h"
#include "core/src/device/shared_library.h"
#include "core/src/tensor/raw_tensor.h"

#define TENON_PNG(name) TENON_LOADED(libpng, png_##name)

namespace tenon::data {
namespace {

detail::SharedLibrary libpng() { return {TENON_PNG_LIBRARY}; }

// libpng's state for reading or writing one image.
class Session {
 public:
  using Create = decltype(&png_create_read_struct);
  using Destroy = void (*)(png_structpp, png_infopp);

  Session(Create create, Destroy destroy) : destroy_(destroy) {
    png = create(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp /*png*/, const char* /*warning*/) {});
    TENON_CHECK(png, "libpng cannot start: it is out of memory, or is not version " PNG_LIBPNG_VER_STRING);
    info = TENON_PNG(create_info_struct)(png);
    // The format's own limit replaces libpng's million.
    TENON_PNG(set_user_limits)(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { destroy_(&png, &info); }

  png_structp png = nullptr;
  png_infop info = nullptr;
  std::jmp_buf failure{};
  char cause[200] = {};

 private:
  static void on_error(png_structp png, const char* text) {
    auto& self = *static_cast<Session*>(TENON_PNG(get_error_ptr)(png));
    std::snprintf(self.cause, sizeof self.cause, "%s", text);
    std::longjmp(self.failure, 1);
  }

  Destroy destroy_;
};

void read_from_memory(png_structp png, png_bytep bytes, size_t count) {
  if (!static_cast<MemoryReader*>(TENON_PNG(get_io_ptr)(png))->read(bytes, count)) TENON_PNG(error)(png, "");
}

void append_to_string(png_structp png, png_bytep bytes, size_t count) {
  try {
    static_cast<std::string*>(TENON_PNG(get_io_ptr)(png))
        ->append(reinterpret_cast<const char*>(bytes), count);
    return;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the jump must not start in a handler.
  }
  TENON_PNG(error)(png, "out of memory");
}

Palette palette_of(png_structp png, png_infop info) {
  Palette palette = black_palette();
  png_colorp colours = nullptr;
  int count = 0;
  TENON_PNG(get_PLTE)(png, info, &colours, &count);
  for (int i = 0; i < count; ++i) palette[i] = {colours[i].red, colours[i].green, colours[i].blue, 255};
  png_bytep alphas = nullptr;
  if (TENON_PNG(get_tRNS)(png, info, &alphas, &count, nullptr) != 0) {
    for (int i = 0; i < count; ++i) palette[i][3] = alphas[i];
  }
  return palette;
}

}  // namespace

DecodedImage decode_png(std::string_view file, const ReadImageOptions& options) {
  Session session(TENON_PNG(create_read_struct), [](png_structpp png, png_infopp info) {
    TENON_PNG(destroy_read_struct)(png, info, nullptr);
  });
  png_struct* const png = session.png;
  png_info* const info = session.info;
  MemoryReader reader{file};
  const auto run = [&](const auto& calls) {
    if (!completes(session.failure, calls)) fail_to_decode(reader.ran_out, session.cause);
  };
  run([&] {
    TENON_PNG(set_read_fn)(png, &reader, read_from_memory);
    // Texts and colour profiles change no value here, and may inflate to any size.
    TENON_PNG(set_keep_unknown_chunks)(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    TENON_PNG(set_keep_unknown_chunks)(png, PNG_HANDLE_CHUNK_AS_DEFAULT,
                                       reinterpret_cast<png_const_bytep>("eXIf"), 1);
    TENON_PNG(read_info)(png, info);
  });
  const int64_t width = TENON_PNG(get_image_width)(png, info);
  const int64_t height = TENON_PNG(get_image_height)(png, info);
  check_image_size(width, height, options, file.size());

  const bool has_palette = TENON_PNG(get_color_type)(png, info) == PNG_COLOR_TYPE_PALETTE;
  DecodedImage image{.pixels = {}, .bits = TENON_PNG(get_bit_depth)(png, info) == 16 ? 16 : 8};
  if (has_palette) image.palette = palette_of(png, info);
  run([&] {
    has_palette ? TENON_PNG(set_packing)(png) : TENON_PNG(set_expand_gray_1_2_4_to_8)(png);
    // One colour may be marked as transparent, which is no channel of the file's own.
    if (!has_palette && (options.channels == 2 || options.channels == 4)) TENON_PNG(set_tRNS_to_alpha)(png);
    TENON_PNG(set_swap)(png);
    TENON_PNG(set_interlace_handling)(png);
    TENON_PNG(read_update_info)(png, info);
  });
  const Tensor samples =
      detail::allocate({height, width, TENON_PNG(get_channels)(png, info) * image.bits / 8}, kUInt8);
  std::vector<uint8_t*> rows = rows_of(samples);
  run([&] {
    TENON_PNG(read_image)(png, rows.data());
    TENON_PNG(read_end)(png, info);
  });
  image.pixels = values_of_samples(
      samples, *detail::find_stored_type(&detail::StoredType::numpy, image.bits == 16 ? "u2" : "u1"));

  png_uint_32 exif_bytes = 0;
  if (png_bytep exif = nullptr; TENON_PNG(get_eXIf_1)(png, info, &exif_bytes, &exif) != 0) {
    image.orientation = exif_orientation({reinterpret_cast<const char*>(exif), exif_bytes});
  }
  return image;
}

std::string encode_png(const Tensor& pixels) {
  constexpr int kColourTypes[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                  PNG_COLOR_TYPE_RGB_ALPHA};
  // The cast keeps the low 16 bits.
  const Tensor samples = detail::contiguous_on_host(pixels, pixels.dtype() == kUInt8 ? kUInt8 : kInt16);
  std::vector<uint8_t*> rows = rows_of(samples);
  Session session(TENON_PNG(create_write_struct), TENON_PNG(destroy_write_struct));
  std::string file;
  const bool succeeded = completes(session.failure, [&] {
    png_struct* const png = session.png;
    TENON_PNG(set_write_fn)(png, &file, append_to_string, [](png_structp /*png*/) {});
    TENON_PNG(set_IHDR)(png, session.info, samples.size(1), samples.size(0),
                        static_cast<int>(8 * samples.element_size()), kColourTypes[samples.size(2) - 1],
                        PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    // These settings are several times as fast as the default ones, and compress a photograph about as well.
    TENON_PNG(set_filter)(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_UP);
    TENON_PNG(set_compression_strategy)(png, Z_RLE);
    TENON_PNG(set_rows)(png, session.info, rows.data());
    TENON_PNG(write_png)(png, session.info, PNG_TRANSFORM_SWAP_ENDIAN, nullptr);
  });
  TENON_CHECK(succeeded, "{}", session.cause);
  return file;
}

}  // namespace tenon::data
