// Each channel's mean and variance in one pass: blocks are summed in float, on any thread, and then combined
// in double and in order.
#pragma once

#include "channel_blocks.h"
#include "ops/support/window.h"

namespace tenon::cpu {

/// For each piece, a few rows of one value a channel.
class Partials {
 public:
  Partials(int64_t pieces, int64_t rows, int64_t channels)
      : values_(detail::allocate({pieces, rows, round_up(channels, 16)}, kFloat32)) {}
  int64_t pieces() const { return values_.size(0); }
  float* row(int64_t piece, int64_t row) const {
    return elements(values_) + piece * values_.strides()[0] + row * values_.strides()[1];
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
  ChannelMoments(int64_t pieces, int64_t channels)
      : partials_(pieces, 3, channels), counts_(pieces), channels_(channels) {}

  /// The blocks of a piece cover each channel once, with the same number of values. A piece may have none.
  void add(const ChannelBlock& block, const float* x);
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
