#include "images.h"

#include "tenon/factories.h"

namespace tenon::cpu {
namespace {

void copy_rows(const Images& to, const Images& from, Span rows, Span channels) {
  // A few planes at a time are few enough streams for the CPU to fetch ahead.
  const int64_t at_once = to.planar ? 16 : channels.size();
  for (int64_t first = rows.begin; first < rows.end;) {
    const int64_t image = first / to.height;
    const int64_t row = first % to.height;
    const int64_t count = std::min(rows.end - first, to.planar || from.planar ? to.height - row : INT64_MAX);
    for (int64_t c = channels.begin; c < channels.end; c += at_once) {
      copy_matrix(to.pixels(image, row, 0).from(0, c), from.pixels(image, row, 0).from(0, c),
                  count * to.width, std::min(at_once, channels.end - c));
    }
    first += count;
  }
}

}  // namespace

Tensor as_tensor(const Images& images) {
  const MatrixRef pixels = images.pixels(0, 0, 0);
  return from_blob(
      images.bytes, {images.count, images.channels, images.height, images.width},
      {images.offset(1, 0, 0), pixels.column_step, images.width * pixels.row_step, pixels.row_step},
      images.dtype);
}

Images room_for_rows(const Images& images, Span rows, Dtype dtype, Scratch use) {
  if (images.is_channels_last_in(dtype)) return images;
  Images room = images;
  room.bytes = scratch_bytes(images.offset(0, rows.size(), 0) * element_size(dtype), use);
  room.dtype = dtype;
  room.planar = false;
  room.origin = images.offset(0, rows.begin, 0);
  return room;
}

Images read_rows(const Images& images, Span rows, Dtype dtype, Scratch use) {
  const Images room = room_for_rows(images, rows, dtype, use);
  if (room.bytes != images.bytes) copy_rows(room, images, rows, {0, images.channels});
  return room;
}

void write_rows(const Images& images, const Images& room, Span rows, Span channels, const RowsDone& done) {
  Images finished = room;
  if (done && room.dtype != images.dtype) {
    finished = room_for_rows(images, rows, images.dtype, Scratch::Rounded);
    copy_rows(finished, room, rows, channels);
  }
  if (done) done(finished, rows, channels);
  if (finished.bytes != images.bytes) copy_rows(images, finished, rows, channels);
}

}  // namespace tenon::cpu
