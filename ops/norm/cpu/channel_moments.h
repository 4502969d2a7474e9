// Each channel's mean and variance in one pass: blocks are summed in SIMD, on any thread, and then combined
// in double and in order.
#pragma once

#include "channel_blocks.h"
#include "ops/support/window.h"

namespace tenon::cpu {

/// For each piece, a few rows of one value a channel.
class Partials {
 public:
  Partials(int64_t pieces, int64_t rows, int64_t channels, Dtype dtype)
      : values_(detail::allocate({pieces, rows, round_up(channels, 16)}, widened(dtype))) {}
  int64_t pieces() const { return values_.size(0); }
  Dtype dtype() const { return values_.dtype(); }
  template <class T = void>
  T* row(int64_t piece, int64_t row) const {
    const int64_t first = piece * values_.strides()[0] + row * values_.strides()[1];
    return reinterpret_cast<T*>(elements<char>(values_) + first * values_.element_size());
  }

 private:
  Tensor values_;
};

struct Moments {
  double mean = 0;
  double variance = 0;
};

class ChannelMoments {
 public:
  ChannelMoments(int64_t pieces, int64_t channels, Dtype dtype)
      : partials_(pieces, 3, channels, dtype), counts_(pieces), channels_(channels) {}

  /// The blocks of a piece cover each channel once, with the same number of values. A piece may have none.
  void add(const ChannelBlock& block, const void* x);
  /// The first of those pieces has blocks.
  std::vector<Moments> of_channels(Span pieces) const;

 private:
  Partials partials_;  // a centre, and the sums of the deviations from it and of their squares
  std::vector<int64_t> counts_;
  int64_t channels_;
};

/// Of several channels together.
Moments pooled(ArrayRef<Moments> channels);

}  // namespace tenon::cpu
