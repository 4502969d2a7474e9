#include "images.h"

#include <algorithm>

namespace tenon::cpu {

RegionView view_region(const Images& images, const Region& region, float* buffer) {
  const auto [image, rows, columns, channels] = region;
  const bool all_channels = channels.size() == images.channels;
  if (all_channels && rows.begin >= 0 && rows.end <= images.height && columns.begin >= 0 &&
      columns.end <= images.width) {
    return {images.pixel(image, rows.begin, columns.begin), images.width * images.channels, images.channels};
  }

  const int64_t pixel_step = channels.size();
  const int64_t row_step = columns.size() * pixel_step;
  const int64_t first = std::clamp<int64_t>(0, columns.begin, columns.end);
  const int64_t inside = std::clamp(images.width, first, columns.end) - first;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    float* next = buffer + (row - rows.begin) * row_step;
    float* const end = next + row_step;
    if (row >= 0 && row < images.height && inside > 0) {
      next = std::fill_n(next, (first - columns.begin) * pixel_step, 0.0F);
      const float* from = images.pixel(image, row, first) + channels.begin;
      if (all_channels) {
        next = std::copy_n(from, inside * pixel_step, next);
      } else {
        for (int64_t i = 0; i < inside; ++i) next = std::copy_n(from + i * images.channels, pixel_step, next);
      }
    }
    std::fill(next, end, 0.0F);
  }
  return {buffer, row_step, pixel_step};
}

}  // namespace tenon::cpu
