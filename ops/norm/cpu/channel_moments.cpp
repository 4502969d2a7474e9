#include "channel_moments.h"

#include "channel_loops.h"

namespace tenon::cpu {

void ChannelMoments::add(const ChannelBlock& block, const void* x) {
  if (block.channel == 0) counts_[block.piece] = block.values_per_channel();
  sum_deviations(block, partials_.row(block.piece, 0), partials_.row(block.piece, 1),
                 partials_.row(block.piece, 2), x);
}

// Every piece's sums move to the first piece's centre.
std::vector<Moments> ChannelMoments::of_channels(Span pieces) const {
  std::vector<double> sums(channels_);
  std::vector<double> squares(channels_);
  std::vector<Moments> moments(channels_);
  visit_real(partials_.dtype(), [&]<class T>() {
    const T* origin = partials_.row<T>(pieces.begin, 0);
    double total = 0;
    for (int64_t piece = pieces.begin; piece < pieces.end; ++piece) {
      if (counts_[piece] == 0) continue;
      const auto count = static_cast<double>(counts_[piece]);
      const T* centres = partials_.row<T>(piece, 0);
      const T* first = partials_.row<T>(piece, 1);
      const T* second = partials_.row<T>(piece, 2);
      total += count;
      for (int64_t c = 0; c < channels_; ++c) {
        const double distance = static_cast<double>(centres[c]) - origin[c];
        sums[c] += first[c] + count * distance;
        squares[c] += second[c] + distance * (2.0 * first[c] + count * distance);
      }
    }
    for (int64_t c = 0; c < channels_; ++c) {
      const double drift = sums[c] / total;
      moments[c] = {origin[c] + drift, std::max(squares[c] / total - drift * drift, 0.0)};
    }
  });
  return moments;
}

Moments pooled(ArrayRef<Moments> channels) {
  const double share = 1 / static_cast<double>(channels.size());
  Moments group;
  for (const Moments& channel : channels) group.mean += share * channel.mean;
  for (const Moments& channel : channels) {
    const double distance = channel.mean - group.mean;
    group.variance += share * (channel.variance + distance * distance);
  }
  return group;
}

}  // namespace tenon::cpu
