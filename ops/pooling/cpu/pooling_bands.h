// How the pooling kernels cut their results into tasks.
#pragma once

#include "ops/toolkit/cpu/images.h"

namespace tenon::cpu {

/// Grey or colour images and single signals, whose channels cannot fill a vector.
inline bool has_few_channels(const Tensor& images) { return images.size(1) <= 3; }

/// The inputs that some outputs of a map read, from the first to the last.
inline Span inputs_of(const AxisMap& map, Span outputs) {
  Span inputs{map.input_size, 0};
  for (int64_t output = outputs.begin; output < outputs.end; ++output) {
    for (const AxisMap::Term& term : map.outputs[output])
      inputs = {std::min(inputs.begin, term.input), std::max(inputs.end, term.input + 1)};
  }
  return inputs.size() > 0 ? inputs : Span{};
}

/// Calls `body(result, source, image, rows)` for bands of each image's rows, with both batches channels-last.
/// `source_rows(rows)` says which rows of the source's image a band reads.
template <class SourceRows, class Body>
void for_each_band(const Images& result, const Images& source, const SourceRows& source_rows,
                   const Body& body) {
  const int64_t row_size = std::max(result.offset(1, 0, 0), source.offset(1, 0, 0)) / result.height + 1;
  // Planes are read and written in runs of a band's pixels, which must be long to come from memory quickly.
  const int64_t least = result.planar || source.planar ? ceil_div(256, result.width) : 1;
  const int64_t bands = ceil_div(result.height, std::max(kTaskElements / row_size, least));
  parallel_for(0, result.count * bands, kTaskElements * bands / (row_size * result.height),
               [&](int64_t begin, int64_t end) {
                 for (int64_t task = begin; task < end; ++task) {
                   const int64_t image = task / bands;
                   const Span rows{result.height * (task % bands) / bands,
                                   result.height * (task % bands + 1) / bands};
                   const Span written = rows.shifted(image * result.height);
                   const Images room = room_for_rows(result, written, result.dtype);
                   const Images read =
                       source.planar
                           ? read_rows(source, source_rows(rows).shifted(image * source.height), source.dtype)
                           : source;
                   body(room, read, image, rows);
                   write_rows(result, room, written, {0, result.channels});
                 }
               });
}

}  // namespace tenon::cpu
