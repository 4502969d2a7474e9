#include <file_libraries.h>
#include <webp/demux.h>

#include <cstring>
#include <memory>

#include "codec.h"
#include "core/src/device/shared_library.h"
#include "core/src/tensor/raw_tensor.h"

// The names that end in Internal are what the header's inline functions call.
#define TENON_WEBP(name) TENON_LOADED(libwebp, WebP##name)

namespace tenon::data {
namespace {

// This is libwebpdemux, which brings the decoder with it.
detail::SharedLibrary libwebp() { return {TENON_WEBP_LIBRARY}; }

void check_decoded(bool succeeded) {
  if (!succeeded) fail_to_decode(false, "libwebp cannot decode it");
}

// RGBA [H,W,4].
Tensor first_frame(const WebPData& data, int64_t width, int64_t height) {
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> animation(
      TENON_WEBP(AnimDecoderNewInternal)(&data, nullptr, WEBP_DEMUX_ABI_VERSION),
      TENON_WEBP(AnimDecoderDelete));
  uint8_t* canvas = nullptr;
  int milliseconds = 0;
  check_decoded(animation && TENON_WEBP(AnimDecoderGetNext)(animation.get(), &canvas, &milliseconds) != 0);
  Tensor pixels = detail::allocate({height, width, 4}, kUInt8);
  std::memcpy(pixels.data_ptr(), canvas, pixels.nbytes());
  return pixels;
}

}  // namespace

DecodedImage decode_webp(std::string_view file, const ReadImageOptions& options) {
  const WebPData data{reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  WebPDemuxState state = WEBP_DEMUX_PARSE_ERROR;
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(
      TENON_WEBP(DemuxInternal)(&data, /*allow_partial*/ 1, &state, WEBP_DEMUX_ABI_VERSION),
      TENON_WEBP(DemuxDelete));
  if (state != WEBP_DEMUX_DONE)
    fail_to_decode(state != WEBP_DEMUX_PARSE_ERROR, "the chunks of the WebP file are out of order");
  WebPBitstreamFeatures features{};
  check_decoded(chunks && TENON_WEBP(GetFeaturesInternal)(data.bytes, data.size, &features,
                                                          WEBP_DECODER_ABI_VERSION) == VP8_STATUS_OK);
  check_image_size(features.width, features.height, options);

  const int channels = features.has_alpha != 0 ? 4 : 3;
  DecodedImage image;
  if (features.has_animation != 0) {
    image.pixels = with_channels({first_frame(data, features.width, features.height)}, channels);
  } else {
    image.pixels = detail::allocate({features.height, features.width, channels}, kUInt8);
    const auto decode = channels == 4 ? TENON_WEBP(DecodeRGBAInto) : TENON_WEBP(DecodeRGBInto);
    check_decoded(decode(data.bytes, data.size, image.pixels.data_ptr<uint8_t>(), image.pixels.nbytes(),
                         features.width * channels) != nullptr);
  }
  if (WebPChunkIterator exif{}; TENON_WEBP(DemuxGetChunk)(chunks.get(), "EXIF", 1, &exif) != 0) {
    image.orientation = exif_orientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
    TENON_WEBP(DemuxReleaseChunkIterator)(&exif);
  }
  return image;
}

}  // namespace tenon::data
