#include "channel_moments.h"

#include "channel_loops.h"

namespace tenon::cpu {
namespace {

// Sums of squares cancel unless they are taken near the mean. Each block measures from the mean of its first
// few values, which is near enough and spares a pass.
void guess_centres(const ChannelBlock& block, const float* x, float* centres) {
  const int64_t count = std::min<int64_t>(8, block.values_per_channel());
  const int64_t channels = block.across_channels ? block.width : 1;
  const int64_t step = block.across_channels ? block.pitch : 1;
  float* __restrict centre = centres + block.channel;
  std::copy_n(x + block.offset, channels, centre);
  for (int64_t i = 1; i < count; ++i) {
    for (int64_t c = 0; c < channels; ++c) centre[c] += x[block.offset + i * step + c];
  }
  for (int64_t c = 0; c < channels; ++c) centre[c] /= static_cast<float>(count);
}

}  // namespace

void ChannelMoments::add(const ChannelBlock& block, const float* x) {
  if (block.channel == 0) counts_[block.piece] = block.values_per_channel();
  float* centres = partials_.row(block.piece, 0);
  guess_centres(block, x, centres);
  sum_deviations(block, partials_.row(block.piece, 1), partials_.row(block.piece, 2), x, centres);
}

// Every piece's sums move to the first piece's centre.
std::vector<Moments> ChannelMoments::of_channels(Span pieces) const {
  std::vector<double> sums(channels_);
  std::vector<double> squares(channels_);
  const float* origin = partials_.row(pieces.begin, 0);
  double total = 0;
  for (int64_t piece = pieces.begin; piece < pieces.end; ++piece) {
    if (counts_[piece] == 0) continue;
    const auto count = static_cast<double>(counts_[piece]);
    const float* centres = partials_.row(piece, 0);
    const float* first = partials_.row(piece, 1);
    const float* second = partials_.row(piece, 2);
    total += count;
    for (int64_t c = 0; c < channels_; ++c) {
      const double distance = static_cast<double>(centres[c]) - origin[c];
      sums[c] += first[c] + count * distance;
      squares[c] += second[c] + distance * (2.0 * first[c] + count * distance);
    }
  }
  std::vector<Moments> moments(channels_);
  for (int64_t c = 0; c < channels_; ++c) {
    const double drift = sums[c] / total;
    moments[c] = {origin[c] + drift, std::max(squares[c] / total - drift * drift, 0.0)};
  }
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
