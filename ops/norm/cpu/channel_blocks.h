#pragma once

#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {

/// A part of an [N,C,...] tensor: `rows` rows of `width` values, `pitch` apart.
struct ChannelBlock {
  Dtype dtype;
  int64_t offset;
  int64_t rows;
  int64_t width;
  int64_t pitch;
  /// Whether a row runs across the channels from `channel` on. If not, all rows lie within that channel.
  bool across_channels;
  int64_t channel;
  /// Which of each channel's pieces this is.
  int64_t piece;
  /// Where its slab's values start in an array with one for each slab and channel.
  int64_t first_value = 0;

  int64_t values_per_channel() const { return across_channels ? rows : rows * width; }
};

/// Cuts a contiguous or channels-last [N,C,...] tensor into blocks, by its shape alone. No block crosses from
/// one slab of samples to the next: batch norm has one slab, and group norm one for each sample.
class ChannelBlocks {
 public:
  ChannelBlocks(const Tensor& tensor, MemoryFormat format, int64_t slabs = 1)
      : dtype_(tensor.dtype()), slabs_(slabs), channels_(tensor.size(1)) {
    constexpr int64_t kOfOneChannel = 4096;
    inner_ = format == MemoryFormat::ChannelsLast ? 1 : tensor.numel() / (tensor.size(0) * channels_);
    outer_ = tensor.numel() / (slabs * channels_ * inner_);
    width_ = std::min(inner_, kOfOneChannel);
    rows_ = std::min(outer_, inner_ == 1 ? std::clamp<int64_t>(kTaskElements / channels_, 32, 1024)
                                         : std::min<int64_t>(kOfOneChannel / width_, 8));
  }

  int64_t slabs() const { return slabs_; }
  int64_t channels() const { return channels_; }
  /// In each slab. They are numbered on from one slab to the next.
  int64_t pieces() const { return ceil_div(outer_, rows_) * ceil_div(inner_, width_); }
  /// How many values of each channel are in a slab.
  int64_t count() const { return outer_ * inner_; }

  /// Calls `body(block)` for each, on the pool's threads.
  template <class Body>
  void for_each(const Body& body) const {
    const int64_t per_piece = inner_ == 1 ? 1 : channels_;
    const int64_t per_slab = pieces() * per_piece;
    const int64_t grain = kTaskElements / (rows_ * width_ * channels_ / per_piece);
    parallel_for(0, slabs_ * per_slab, grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t slab = i / per_slab;
        ChannelBlock block = block_at(i % per_slab);
        block.offset += slab * count() * channels_;
        block.piece += slab * per_slab / per_piece;
        block.first_value = slab * channels_;
        body(block);
      }
    });
  }

 private:
  ChannelBlock block_at(int64_t index) const {
    const auto rows_of = [&](int64_t band) { return std::min(rows_, outer_ - band * rows_); };
    if (inner_ == 1)
      return {dtype_, index * rows_ * channels_, rows_of(index), channels_, channels_, true, 0, index};
    const int64_t segments = ceil_div(inner_, width_);
    const int64_t first = index % segments * width_;
    const int64_t channel = index / segments % channels_;
    const int64_t band = index / segments / channels_;
    return {dtype_,
            (band * rows_ * channels_ + channel) * inner_ + first,
            rows_of(band),
            std::min(width_, inner_ - first),
            channels_ * inner_,
            false,
            channel,
            band * segments + index % segments};
  }

  Dtype dtype_;
  int64_t slabs_;
  int64_t channels_;
  int64_t inner_;  // a slab is [outer, channels, inner]
  int64_t outer_;
  int64_t rows_;  // the most of `outer` in a block, and the most of `inner`
  int64_t width_;
};

}  // namespace tenon::cpu
