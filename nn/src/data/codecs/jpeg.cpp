#include <file_libraries.h>

#include <cstdio>
#include <cstdlib>
#include <memory>

// These two need <cstdio> first, and each other in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "codec.h"
#include "core/src/device/shared_library.h"
#include "core/src/tensor/raw_tensor.h"

#define TENON_JPEG(name) TENON_LOADED(libjpeg, jpeg_##name)

namespace tenon::data {
namespace {

// Each scan passes over the whole image, and may take only a few bytes. Encoders write about ten.
constexpr int kMaxScans = 500;
constexpr int kExifMarker = JPEG_APP0 + 1;

detail::SharedLibrary libjpeg() { return {TENON_JPEG_LIBRARY}; }

// libjpeg's state for one image, which is a jpeg_compress_struct or a jpeg_decompress_struct.
template <class State>
struct Session {
  Session() {
    state.err = TENON_JPEG(std_error)(&handlers);
    state.client_data = this;
    handlers.error_exit = on_error;
    handlers.emit_message = on_message;
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { destroy(reinterpret_cast<j_common_ptr>(&state)); }

  static void on_error(j_common_ptr common) {
    auto& self = *static_cast<Session*>(common->client_data);
    self.handlers.format_message(common, self.cause);
    std::longjmp(self.failure, 1);
  }

  // With these warnings libjpeg makes up the pixels that it lacks. The others are about harmless quirks.
  static void on_message(j_common_ptr common, int /*level*/) {
    const int code = common->err->msg_code;
    if (code == JWRN_JPEG_EOF) static_cast<Session*>(common->client_data)->ran_out = true;
    if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) on_error(common);
  }

  void (*destroy)(j_common_ptr) = TENON_JPEG(destroy);
  State state{};
  jpeg_error_mgr handlers{};
  std::jmp_buf failure{};
  char cause[JMSG_LENGTH_MAX] = {};
  bool ran_out = false;
};

using Decoder = Session<jpeg_decompress_struct>;

void limit_scans(j_common_ptr common) {
  auto& decoder = *static_cast<Decoder*>(common->client_data);
  if (decoder.state.input_scan_number <= kMaxScans) return;
  std::snprintf(decoder.cause, sizeof decoder.cause, "it has more than %d scans", kMaxScans);
  std::longjmp(decoder.failure, 1);
}

int orientation_in(const jpeg_marker_struct* marker) {
  for (; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with("Exif")) return exif_orientation(data);
  }
  return 1;
}

}  // namespace

DecodedImage decode_jpeg(std::string_view file, const ReadImageOptions& options) {
  Decoder decoder;
  jpeg_decompress_struct* const jpeg = &decoder.state;
  jpeg_progress_mgr progress{};
  progress.progress_monitor = limit_scans;
  const auto run = [&](const auto& calls) {
    if (!completes(decoder.failure, calls)) fail_to_decode(decoder.ran_out, decoder.cause);
  };
  run([&] {
    TENON_JPEG(CreateDecompress)(jpeg, JPEG_LIB_VERSION, sizeof *jpeg);
    jpeg->progress = &progress;
    TENON_JPEG(mem_src)(jpeg, reinterpret_cast<const uint8_t*>(file.data()), file.size());
    TENON_JPEG(save_markers)(jpeg, kExifMarker, 0xFFFF);
    TENON_JPEG(read_header)(jpeg, TRUE);
  });
  check_image_size(jpeg->image_width, jpeg->image_height, options, file.size());
  TENON_CHECK(jpeg->out_color_space != JCS_UNKNOWN,
              "the JPEG file has {} channels in an unknown colour space", jpeg->num_components);

  DecodedImage image{
      .pixels = detail::allocate({jpeg->image_height, jpeg->image_width, jpeg->num_components}, kUInt8),
      .is_cmyk = jpeg->out_color_space == JCS_CMYK,
      .orientation = orientation_in(jpeg->marker_list)};
  auto* const bytes = image.pixels.data_ptr<uint8_t>();
  std::vector<uint8_t*> rows = rows_of(image.pixels);
  bool notices_missing_data = false;
  run([&] {
    notices_missing_data = !TENON_JPEG(has_multiple_scans)(jpeg) && !jpeg->arith_code;
    TENON_JPEG(start_decompress)(jpeg);
    while (jpeg->output_scanline < jpeg->output_height) {
      TENON_JPEG(read_scanlines)(jpeg, &rows[jpeg->output_scanline],
                                 jpeg->output_height - jpeg->output_scanline);
    }
  });
  // A file with all of its pixels may lack the marker that ends it.
  if (decoder.ran_out && !notices_missing_data) fail_to_decode(true, "");
  // Photoshop stores the inks inverted, and every other program has followed it.
  if (image.is_cmyk)
    std::transform(bytes, bytes + image.pixels.numel(), bytes, [](uint8_t ink) { return 255 - ink; });
  return image;
}

std::string encode_jpeg(const Tensor& pixels, int quality) {
  // Above this quality, colour keeps the full resolution.
  constexpr int kBestSubsampledQuality = 90;
  Session<jpeg_compress_struct> encoder;
  jpeg_compress_struct* const jpeg = &encoder.state;
  std::vector<uint8_t*> rows = rows_of(pixels);
  uint8_t* bytes = nullptr;
  unsigned long count = 0;
  const bool succeeded = completes(encoder.failure, [&] {
    TENON_JPEG(CreateCompress)(jpeg, JPEG_LIB_VERSION, sizeof *jpeg);
    TENON_JPEG(mem_dest)(jpeg, &bytes, &count);
    jpeg->image_height = pixels.size(0);
    jpeg->image_width = pixels.size(1);
    jpeg->input_components = static_cast<int>(pixels.size(2));
    jpeg->in_color_space = pixels.size(2) == 1 ? JCS_GRAYSCALE : JCS_RGB;
    TENON_JPEG(set_defaults)(jpeg);
    TENON_JPEG(set_quality)(jpeg, quality, TRUE);
    if (quality > kBestSubsampledQuality)
      jpeg->comp_info[0].h_samp_factor = jpeg->comp_info[0].v_samp_factor = 1;
    TENON_JPEG(start_compress)(jpeg, TRUE);
    TENON_JPEG(write_scanlines)(jpeg, rows.data(), jpeg->image_height);
    TENON_JPEG(finish_compress)(jpeg);
  });
  // libjpeg moves its buffer as it grows, and says where it is only when asked to finish with it.
  if (!succeeded && jpeg->dest != nullptr && bytes != nullptr) jpeg->dest->term_destination(jpeg);
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(bytes, std::free);
  TENON_CHECK(succeeded, "{}", encoder.cause);
  return {reinterpret_cast<const char*>(bytes), count};
}

}  // namespace tenon::data
