#include "channel_loops.h"

#include "core/src/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/norm/cpu/channel_loops.cpp"
#include <hwy/foreach_target.h>

#include "core/src/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// A few rows at a time keep a vector's per-channel values in registers, and still read memory in order.
constexpr int64_t kRowsAtOnce = 8;

// One vector's Normalisation. `of` reads a per-channel array for it.
template <bool kRectified, class P = Pack>
struct Normaliser {
  template <class Of>
  HWY_INLINE Normaliser(const Normalisation& norm, const Of& of)
      : mean(of(norm.mean)), scale(of(norm.scale)), shift(of(norm.shift)) {}

  HWY_INLINE P operator()(P x) const {
    const P y = fma(x - mean, scale, shift);
    return kRectified ? select(y < P(0), P(0), y) : y;
  }
  HWY_INLINE P passed(P dy, P x) const {
    return kRectified ? select(fma(x - mean, scale, shift) <= P(0), P(0), dy) : dy;
  }

  P mean;
  P scale;
  P shift;
};

// The readers of per-channel arrays: for a block within one channel, and for a vector across channels.
template <class P>
HWY_INLINE auto of_channel(int64_t channel) {
  return [channel](const void* values)
             HWY_ATTR { return P(static_cast<const typename P::Value*>(values)[channel]); };
}
template <class P, class At>
HWY_INLINE auto of_channels(int64_t first, At at) {
  return [first, at](const void* values)
             HWY_ATTR { return at.load(static_cast<const typename P::Value*>(values) + first); };
}

// Calls `body(at, offset of the row)` over a block, where `body` is `make(reader of per-channel arrays)`.
template <class P, class Make>
HWY_INLINE void for_each_in_block(ChannelBlock block, const Make& make) {
  if (!block.across_channels) {
    const auto body = make(of_channel<P>(block.channel));
    for (int64_t r = 0; r < block.rows; ++r)
      for_each_pack<P>(block.width, [&](auto at) HWY_ATTR { body(at, block.offset + r * block.pitch); });
    return;
  }
  for (int64_t top = 0; top < block.rows; top += kRowsAtOnce) {
    const int64_t bottom = std::min(top + kRowsAtOnce, block.rows);
    for_each_pack<P>(block.width, [&](auto at) HWY_ATTR {
      const auto body = make(of_channels<P>(block.channel, at));
#pragma GCC unroll 1
      for (int64_t r = top; r < bottom; ++r) body(at, block.offset + r * block.pitch);
    });
  }
}

template <class P>
struct Terms {
  P value;
  P factor;
};

// For each channel, the sums of `value` and of `value * factor`. Short chains of additions keep the rounding
// small.
template <class P, class Make>
HWY_INLINE void sum_block(ChannelBlock block, void* firsts, void* seconds, const Make& make) {
  const auto add = [](Terms<P> terms, P& sum, P& product) HWY_ATTR {
    sum = sum + terms.value;
    product = fma(terms.value, terms.factor, product);
  };
  auto* first = static_cast<typename P::Value*>(firsts) + block.channel;
  auto* second = static_cast<typename P::Value*>(seconds) + block.channel;
  if (!block.across_channels) {
    const auto terms = make(of_channel<P>(block.channel));
    constexpr int64_t kChain = 32 * P::kLanes;
    P sums(0);
    P products(0);
    for (int64_t r = 0; r < block.rows; ++r) {
      for (int64_t done = 0; done < block.width; done += kChain) {
        P sum(0);
        P product(0);
        for_each_pack<P>(std::min(kChain, block.width - done), [&](auto at) HWY_ATTR {
          const auto [value, factor] = terms(at, block.offset + r * block.pitch + done);
          add({at.within_row(value, P(0)), at.within_row(factor, P(0))}, sum, product);
        });
        sums = sums + sum;
        products = products + product;
      }
    }
    *first = sum_of_lanes(sums);
    *second = sum_of_lanes(products);
    return;
  }
  for (int64_t top = 0; top < block.rows; top += kRowsAtOnce) {
    const int64_t bottom = std::min(top + kRowsAtOnce, block.rows);
    for_each_pack<P>(block.width, [&](auto at) HWY_ATTR {
      const auto terms = make(of_channels<P>(block.channel, at));
      P sum(0);
      P product(0);
#pragma GCC unroll 1
      for (int64_t r = top; r < bottom; ++r) add(terms(at, block.offset + r * block.pitch), sum, product);
      at.store(first, top == 0 ? sum : sum + at.load(first));
      at.store(second, top == 0 ? product : product + at.load(second));
    });
  }
}

// Sums of squares cancel unless they are taken near the mean. Each block measures from the mean of its first
// few values, which is near enough and spares a pass.
template <class T, class P = PackFor<T>>
HWY_INLINE void guess_centres(const ChannelBlock& block, Wide<T>* centres, const T* x) {
  const int64_t count = std::min<int64_t>(8, block.across_channels ? block.rows : block.width);
  if (!block.across_channels) {
    Wide<T> sum = x[0];
    for (int64_t i = 1; i < count; ++i) sum += x[i];
    *centres = sum / static_cast<Wide<T>>(count);
    return;
  }
  for_each_pack<P>(block.width, [&](auto at) HWY_ATTR {
    P sum = at.load(x);
#pragma GCC unroll 1
    for (int64_t r = 1; r < count; ++r) sum = sum + at.load(x + r * block.pitch);
    at.store(centres, sum / P(count));
  });
}

// Calls `body(size, window, at, normaliser)` for each vector of each window. The usual size is a constant.
template <class Body>
HWY_INLINE void for_each_window(PoolingRow row, Normalisation norm, const Body& body) {
  const auto with_size = [&](auto size) HWY_ATTR {
    for (int64_t window = 0, count = row.width / size; window < count; ++window) {
      for_each_pack(row.channels, [&](auto at) HWY_ATTR {
        body(size, window, at, Normaliser<false>(norm, of_channels<Pack>(0, at)));
      });
    }
  };
  row.size == 2 ? with_size(std::integral_constant<int64_t, 2>()) : with_size(row.size);
}

// Calls `visit(offset)` for each pixel of a window, in row-major order.
template <class Size, class Visit>
HWY_INLINE void for_each_in_window(PoolingRow row, Size size, int64_t window, const Visit& visit) {
  for (int64_t r = 0; r < size; ++r) {
    for (int64_t c = 0; c < size; ++c) visit((r * row.width + window * size + c) * row.channels);
  }
}

// ReLU keeps the order of the values above 0, and the others pass no gradient. So they are compared before
// it.
template <class Size, class At>
HWY_INLINE Pack winner_of(PoolingRow row, Size size, int64_t window, At at, const float* x,
                          const Normaliser<false>& apply) {
  Pack winner = at.load(x + window * size * row.channels);
  Pack best = apply(winner);
  for_each_in_window(row, size, window, [&](int64_t offset) HWY_ATTR {
    const Pack value = at.load(x + offset);
    const Mask wins = either(apply(value) > best, is_nan(apply(value)));
    best = select(wins, apply(value), best);
    winner = select(wins, value, winner);
  });
  return winner;
}

template <class Body>
HWY_INLINE void with_rectified(const Normalisation& norm, const Body& body) {
  norm.rectified ? body(std::true_type()) : body(std::false_type());
}

}  // namespace

template <class T, class P = PackFor<T>>
[[gnu::flatten]] void normalise_block(const ChannelBlock& block, T* y, const T* x, Normalisation norm) {
  with_rectified(norm, [=](auto rectified) HWY_ATTR {
    for_each_in_block<P>(block, [=](const auto& of) HWY_ATTR {
      return [=, apply = Normaliser<rectified(), P>(norm, of)](auto at, int64_t row)
                 HWY_ATTR { at.store(y + row, apply(at.load(x + row))); };
    });
  });
}

template <class T, class P = PackFor<T>>
[[gnu::flatten]] void deviation_sums(const ChannelBlock& block, void* centre, void* first, void* second,
                                     const T* x) {
  guess_centres(block, static_cast<Wide<T>*>(centre) + block.channel, x + block.offset);
  sum_block<P>(block, first, second, [=](const auto& of) HWY_ATTR {
    return [x, middle = of(centre)](auto at, int64_t row) HWY_ATTR {
      const P deviation = at.load(x + row) - middle;
      return Terms<P>{deviation, deviation};
    };
  });
}

template <class T, class P = PackFor<T>>
[[gnu::flatten]] void gradient_sums(const ChannelBlock& block, void* first, void* second, const T* x,
                                    const T* dy, Normalisation norm) {
  with_rectified(norm, [=](auto rectified) HWY_ATTR {
    sum_block<P>(block, first, second, [=](const auto& of) HWY_ATTR {
      return [=, apply = Normaliser<rectified(), P>(norm, of)](auto at, int64_t row) HWY_ATTR {
        const P value = at.load(x + row);
        return Terms<P>{apply.passed(at.load(dy + row), value), value - apply.mean};
      };
    });
  });
}

template <class T, class P = PackFor<T>>
[[gnu::flatten]] void block_gradient(const ChannelBlock& block, T* dx, const T* dy, const T* x,
                                     Normalisation norm, const void* slopes, const void* offsets) {
  with_rectified(norm, [=](auto rectified) HWY_ATTR {
    for_each_in_block<P>(block, [=](const auto& of) HWY_ATTR {
      return [=, apply = Normaliser<rectified(), P>(norm, of), slope = of(slopes), offset = of(offsets)](
                 auto at, int64_t row) HWY_ATTR {
        const P value = at.load(x + row);
        at.store(dx + row, fma(apply.passed(at.load(dy + row), value), apply.scale,
                               -fma(value - apply.mean, slope, offset)));
      };
    });
  });
}

[[gnu::flatten]] void row_winners(PoolingRow row, float* winners, const float* x, Normalisation norm) {
  for_each_window(row, norm,
                  [=](auto size, int64_t window, auto at, const Normaliser<false>& apply) HWY_ATTR {
                    at.store(winners + window * row.channels, winner_of(row, size, window, at, x, apply));
                  });
}

[[gnu::flatten]] void row_gradient(PoolingRow row, float* dx, const float* dy, const float* x,
                                   Normalisation norm, const float* slopes, const float* offsets) {
  for_each_window(
      row, norm, [=](auto size, int64_t window, auto at, const Normaliser<false>& apply) HWY_ATTR {
        const Pack slope = at.load(slopes);
        const Pack shift = at.load(offsets);
        const Pack winner = winner_of(row, size, window, at, x, apply);
        Pack unclaimed = select(apply(winner) <= Pack(0), Pack(0), at.load(dy + window * row.channels));
        for_each_in_window(row, size, window, [&](int64_t offset) HWY_ATTR {
          const Pack value = at.load(x + offset);
          const Pack claimed = hn::IfThenElseZero(value == winner, unclaimed.raw);
          unclaimed = hn::IfThenZeroElse(value == winner, unclaimed.raw);
          at.store(dx + offset, fma(claimed, apply.scale, -fma(value - apply.mean, slope, shift)));
        });
      });
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(row_winners);
HWY_EXPORT(row_gradient);

void normalise(const ChannelBlock& block, void* y, const void* x, const Normalisation& norm) {
  visit_floating(block.dtype, [&]<class T>() {
    TENON_FOR_TARGET(normalise_block<T>)(block, static_cast<T*>(y), static_cast<const T*>(x), norm);
  });
}

void sum_deviations(const ChannelBlock& block, void* centre, void* first, void* second, const void* x) {
  visit_floating(block.dtype, [&]<class T>() {
    TENON_FOR_TARGET(deviation_sums<T>)(block, centre, first, second, static_cast<const T*>(x));
  });
}

void sum_gradients(const ChannelBlock& block, void* first, void* second, const void* x, const void* dy,
                   const Normalisation& norm) {
  visit_floating(block.dtype, [&]<class T>() {
    TENON_FOR_TARGET(gradient_sums<T>)(block, first, second, static_cast<const T*>(x),
                                       static_cast<const T*>(dy), norm);
  });
}

void input_gradient(const ChannelBlock& block, void* dx, const void* dy, const void* x,
                    const Normalisation& norm, const void* slope, const void* offset) {
  visit_floating(block.dtype, [&]<class T>() {
    TENON_FOR_TARGET(block_gradient<T>)(block, static_cast<T*>(dx), static_cast<const T*>(dy),
                                        static_cast<const T*>(x), norm, slope, offset);
  });
}

void pick_winners(const PoolingRow& row, float* winners, const float* x, const Normalisation& norm) {
  HWY_DYNAMIC_DISPATCH(row_winners)(row, winners, x, norm);
}

void pooled_input_gradient(const PoolingRow& row, float* dx, const float* dy, const float* x,
                           const Normalisation& norm, const float* slope, const float* offset) {
  HWY_DYNAMIC_DISPATCH(row_gradient)(row, dx, dy, x, norm, slope, offset);
}

}  // namespace tenon::cpu
#endif
