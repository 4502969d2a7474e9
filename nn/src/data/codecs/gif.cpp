// giflib's DGifSlurp would decode every frame before any size is checked, so this reads record by record.

#include <file_libraries.h>
#include <gif_lib.h>

#include <memory>

#include "codec.h"
#include "core/src/device/shared_library.h"
#include "core/src/tensor/raw_tensor.h"

#define TENON_GIF(name) TENON_LOADED(giflib, name)

namespace tenon::data {
namespace {

detail::SharedLibrary giflib() { return {TENON_GIF_LIBRARY}; }

int read_from_memory(GifFileType* gif, GifByteType* bytes, int count) {
  return static_cast<MemoryReader*>(gif->UserData)->read(bytes, count) ? count : 0;
}

[[noreturn]] void fail(const MemoryReader& reader, int error) {
  const char* cause = TENON_GIF(GifErrorString)(error);
  fail_to_decode(reader.ran_out, cause != nullptr ? cause : "giflib cannot decode it");
}

void check(const GifFileType* gif, int status) {
  if (status == GIF_ERROR) fail(*static_cast<const MemoryReader*>(gif->UserData), gif->Error);
}

// Reads up to the first frame's pixels, and returns its transparent index or NO_TRANSPARENT_COLOR.
int find_first_frame(GifFileType* gif) {
  GraphicsControlBlock control{};
  control.TransparentColor = NO_TRANSPARENT_COLOR;
  while (true) {
    GifRecordType record = UNDEFINED_RECORD_TYPE;
    check(gif, TENON_GIF(DGifGetRecordType)(gif, &record));
    if (record == IMAGE_DESC_RECORD_TYPE) break;
    TENON_CHECK(record == EXTENSION_RECORD_TYPE, "the GIF file has no frame");
    int code = 0;
    GifByteType* block = nullptr;  // a length, and then that many bytes
    check(gif, TENON_GIF(DGifGetExtension)(gif, &code, &block));
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr)
      TENON_GIF(DGifExtensionToGCB)(block[0], block + 1, &control);
    while (block != nullptr) check(gif, TENON_GIF(DGifGetExtensionNext)(gif, &block));
  }
  check(gif, TENON_GIF(DGifGetImageDesc)(gif));
  return control.TransparentColor;
}

// Without colours, an index is a shade of grey.
Palette palette_of(const ColorMapObject* colours, int transparent) {
  Palette palette = colours != nullptr ? black_palette() : grey_palette();
  for (int i = 0; colours != nullptr && i < colours->ColorCount; ++i) {
    palette[i] = {colours->Colors[i].Red, colours->Colors[i].Green, colours->Colors[i].Blue, 255};
  }
  if (transparent != NO_TRANSPARENT_COLOR) palette[transparent][3] = 0;
  return palette;
}

}  // namespace

DecodedImage decode_gif(std::string_view file, const ReadImageOptions& options) {
  MemoryReader reader{file};
  int error = 0;
  const auto close = [](GifFileType* gif) { TENON_GIF(DGifCloseFile)(gif, nullptr); };
  const std::unique_ptr<GifFileType, decltype(close)> gif(
      TENON_GIF(DGifOpen)(&reader, read_from_memory, &error));
  if (!gif) fail(reader, error);
  const int transparent = find_first_frame(gif.get());

  // The frame may be smaller than the screen, and a careless encoder's may be larger.
  const GifImageDesc& frame = gif->Image;
  const int64_t width = std::max(gif->SWidth, frame.Left + frame.Width);
  const int64_t height = std::max(gif->SHeight, frame.Top + frame.Height);
  check_image_size(frame.Width, frame.Height, options, file.size());
  check_image_size(width, height, options);
  const Tensor indices = detail::allocate({height, width, 1}, kUInt8);
  detail::fill_elements(indices, std::max(transparent, 0));
  const auto read_rows = [&](int first, int step) {
    for (int64_t row = first; row < frame.Height; row += step) {
      uint8_t* const start = indices.data_ptr<uint8_t>() + (frame.Top + row) * width + frame.Left;
      check(gif.get(), TENON_GIF(DGifGetLine)(gif.get(), start, frame.Width));
    }
  };
  if (frame.Interlace) {
    for (const auto& [first, step] : {std::pair{0, 8}, {4, 8}, {2, 4}, {1, 2}}) read_rows(first, step);
  } else {
    read_rows(0, 1);
  }
  return {.pixels = indices,
          .palette = palette_of(frame.ColorMap != nullptr ? frame.ColorMap : gif->SColorMap, transparent)};
}

}  // namespace tenon::data
