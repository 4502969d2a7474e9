#include "winograd_transforms.h"

#include "core/src/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/convolution/cpu/winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include "core/src/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// The polynomials are evaluated at 0, +-a, +-b and infinity. These round less than the usual 1 and 2.
constexpr double kA = 0.625;
constexpr double kB = 1.5;
constexpr double kA2 = kA * kA;
constexpr double kB2 = kB * kB;

// What the values at 0, +-a and +-b are multiplied by. The filters take Lagrange's denominators.
struct Weights {
  double zero;
  double a;
  double b;
};
constexpr Weights kOfOutputs = {1, 1, 1};
constexpr Weights kOfFilters = {1 / (kA2 * kB2), 1 / (2 * kA2 * (kA2 - kB2)), 1 / (2 * kB2 * (kB2 - kA2))};

HWY_INLINE Pack plus_times(Pack sum, double factor, Pack x) { return fma(x, Pack(factor), sum); }

// Each transform is one of these along the columns, and then along the rows.
struct OfInput {
  static constexpr int kFrom = 6;
  static constexpr int kTo = 6;
  static HWY_INLINE void apply(Pack* t, const Pack* d) {
    const Pack even_a = plus_times(d[4], -kB2, d[2]);
    const Pack odd_a = plus_times(d[3], -kB2, d[1]);
    const Pack even_b = plus_times(d[4], -kA2, d[2]);
    const Pack odd_b = plus_times(d[3], -kA2, d[1]);
    t[0] = plus_times(even_a, -kA2, plus_times(d[2], -kB2, d[0]));
    t[1] = plus_times(even_a, kA, odd_a);
    t[2] = hn::NegMulAdd(odd_a.raw, Pack(kA).raw, even_a.raw);
    t[3] = plus_times(even_b, kB, odd_b);
    t[4] = hn::NegMulAdd(odd_b.raw, Pack(kB).raw, even_b.raw);
    t[5] = plus_times(plus_times(d[5], -kB2, d[3]), -kA2, odd_a);
  }
};

HWY_INLINE Pack times(double factor, Pack x) { return factor == 1 ? x : x * Pack(factor); }

// The values of a polynomial with kCount coefficients: of a filter, or of the outputs' gradient.
template <int kCount, const Weights& kWeights>
struct Evaluate {
  static constexpr int kFrom = kCount;
  static constexpr int kTo = 6;
  static HWY_INLINE void apply(Pack* t, const Pack* c) {
    const auto at_both_signs = [&](Pack* pair, double point, double weight) HWY_ATTR {
      Pack even = c[0];
      Pack odd = c[1];
      if constexpr (kCount > 2) even = plus_times(even, point * point, c[2]);
      if constexpr (kCount > 3) odd = plus_times(odd, point * point, c[3]);
      if constexpr (kCount > 4) even = plus_times(even, point * point * point * point, c[4]);
      pair[0] = plus_times(times(weight, even), weight * point, odd);
      pair[1] = plus_times(times(weight, even), -weight * point, odd);
    };
    t[0] = times(kWeights.zero, c[0]);
    at_both_signs(t + 1, kA, kWeights.a);
    at_both_signs(t + 3, kB, kWeights.b);
    t[5] = c[kCount - 1];
  }
};

// The transpose of that: to the outputs, or to the filter's gradient.
template <int kCount, const Weights& kWeights>
struct Collect {
  static constexpr int kFrom = 6;
  static constexpr int kTo = kCount;
  static HWY_INLINE void apply(Pack* c, const Pack* m) {
    const Pack even_a = times(kWeights.a, m[1] + m[2]);
    const Pack even_b = times(kWeights.b, m[3] + m[4]);
    const Pack odd_a = times(kWeights.a * kA, m[1] - m[2]);
    const Pack odd_b = times(kWeights.b * kB, m[3] - m[4]);
    c[0] = times(kWeights.zero, m[0]) + (even_a + even_b);
    c[1] = odd_a + odd_b;
    if constexpr (kCount > 2) c[2] = plus_times(times(kA2, even_a), kB2, even_b);
    if constexpr (kCount > 3) c[3] = plus_times(times(kA2, odd_a), kB2, odd_b);
    if constexpr (kCount > 4) c[4] = plus_times(times(kA2 * kA2, even_a), kB2 * kB2, even_b);
    c[kCount - 1] = c[kCount - 1] + m[5];
  }
};

template <int kCount>
HWY_INLINE Pack sum_of_line(const Pack* line) {
  if constexpr (kCount == 1) {
    return line[0];
  } else {
    return sum_of_line<kCount - 1>(line) + line[kCount - 1];
  }
}

// Applies a transform to a square. `read(column, values)` and `write(row, values)` each move a whole line.
// The outer loops stay loops: unrolled, they would hold more addresses than there are registers.
template <class Transform, class Read, class Write>
HWY_INLINE void transform_square(const Read& read, const Write& write) {
  Pack columns[Transform::kFrom][Transform::kTo];
#pragma GCC unroll 1
  for (int j = 0; j < Transform::kFrom; ++j) {
    Pack line[Transform::kFrom];
    read(j, line);
    Transform::apply(columns[j], line);
  }
#pragma GCC unroll 1
  for (int i = 0; i < Transform::kTo; ++i) {
    Pack line[Transform::kFrom];
    Pack result[Transform::kTo];
    HWY_UNROLL(6)
    for (int j = 0; j < Transform::kFrom; ++j) line[j] = columns[j][i];
    Transform::apply(result, line);
    write(i, result);
  }
}

template <int kCount>
HWY_INLINE void load_line(Pack* line, const float* from, int64_t step) {
  HWY_UNROLL(6)
  for (int i = 0; i < kCount; ++i) line[i] = load(from + i * step);
}

template <int kCount>
HWY_INLINE void store_line(float* to, int64_t step, const Pack* line) {
  HWY_UNROLL(6)
  for (int i = 0; i < kCount; ++i) store(to + i * step, line[i]);
}

// A last vector that would not fit starts early, and computes some channels again.
template <class Body>
HWY_INLINE void for_each_vector(int64_t channels, const Body& body) {
  for (int64_t c = 0; c < channels; c += kLanes) body(std::min(c, channels - kLanes));
}

// Calls `body(index among the tiles, image, first output row, first output column)`.
template <class Body>
HWY_INLINE void for_each_tile(const TileGrid& grid, Span tiles, const Body& body) {
  int64_t column = tiles.begin % grid.per_strip;
  int64_t row = tiles.begin / grid.per_strip % grid.strips_per_image;
  int64_t image = tiles.begin / grid.per_strip / grid.strips_per_image;
  for (int64_t index = 0; index < tiles.size(); ++index) {
    body(index, image, grid.side * row, grid.side * column);
    if (++column < grid.per_strip) continue;
    column = 0;
    if (++row < grid.strips_per_image) continue;
    row = 0;
    ++image;
  }
}

// An output is taken from the transform if its window has a value of at least this share of the tile's
// largest.
constexpr float kLeastShare = 1.0F / 16;

HWY_INLINE Pack larger_magnitude(Pack a, Pack b) {
#if HWY_TARGET == HWY_AVX3
  constexpr int kLargerWithoutSign = 0b1011;
  return hn::Vec<Floats>{_mm512_range_ps(a.raw.raw, b.raw.raw, kLargerWithoutSign)};
#else
  return hn::Max(abs(a).raw, abs(b).raw);
#endif
}

// `largest` is not negative.
HWY_INLINE Pack raised_to(Pack largest, Pack value) {
  return HWY_TARGET == HWY_AVX3 ? larger_magnitude(largest, value)
                                : Pack(hn::Max(largest.raw, abs(value).raw));
}

HWY_INLINE Pack raised_to_line(Pack largest, const Pack* line) {
  const Pack first = raised_to(larger_magnitude(line[0], line[1]), line[2]);
  const Pack second = raised_to(larger_magnitude(line[3], line[4]), line[5]);
  return hn::Max(largest.raw, hn::Max(first.raw, second.raw));
}

HWY_INLINE bool reaches(const float* pixel, const TileSource& source, Pack bar) {
  const int64_t channels = source.images.channels;
  for (int64_t next = 0; next < channels; next += kLanes) {
    const int64_t c = std::min(next, channels - kLanes);
    if (!hn::AllFalse(Floats(), abs(load(pixel + c)) * load(&source.importance[c]) >= bar)) return true;
  }
  return false;
}

// Finds which pixels reach the bar, with a bit for each, and then which windows have none that does.
HWY_NOINLINE TileFaults find_faults(const TileSource& source, int64_t side, int64_t image, int64_t row,
                                    int64_t column, Pack bar) {
  const Pack above_zero = hn::BitCast(Floats(), hn::Set(Integers(), 1));
  uint64_t large = 0;
  uint64_t nonzero = 0;
  for (int64_t i = 0; i < kPlanes; ++i) {
    const float* pixel = source.pixel(image, row + i / 6, column + i % 6);
    if (reaches(pixel, source, bar)) {
      large |= uint64_t{1} << i;
    } else if (reaches(pixel, source, above_zero)) {
      nonzero |= uint64_t{1} << i;
    }
  }
  const uint64_t first_window = side == 4 ? 0b000111'000111'000111 : 0b011111'011111'011111'011111'011111;
  TileFaults faults;
  for (int64_t output = 0; output < side * side; ++output) {
    const uint64_t window = first_window << (output / side * 6 + output % side);
    if ((large & window) == 0) ((nonzero & window) == 0 ? faults.blank : faults.swamped) |= 1U << output;
  }
  return faults;
}

// Every window holds one of the tile's four middle pixels, so nearly all tiles are cleared by those. At an
// edge the nearest pixel of the image stands in, since it lies in the same windows unless they are all
// padding.
HWY_INLINE TileFaults faults_of(const TileSource& source, int64_t side, int64_t image, int64_t row,
                                int64_t column, Pack largest) {
  const Images& images = source.images;
  const Pack bar = Pack(hn::MaxOfLanes(Floats(), largest.raw)) * Pack(kLeastShare);
  bool is_even = std::max(source.top, source.left) < 7 - side;
  for (const int64_t i : {2, 3}) {
    const int64_t r = std::clamp<int64_t>(row - source.top + i, 0, images.height - 1);
    for (const int64_t j : {2, 3}) {
      const int64_t c = std::clamp<int64_t>(column - source.left + j, 0, images.width - 1);
      is_even = is_even && reaches(images.pixel(image, r, c), source, bar);
    }
  }
  return is_even ? TileFaults() : find_faults(source, side, image, row, column, bar);
}

template <class Transform, bool kFindsFaults = false>
HWY_INLINE void transform_tiles(Planes planes, const TileSource& source, const TileGrid& grid, Span tiles,
                                TileFaults* faults = nullptr) {
  const Images images = source.images;
  const float* zero_row = elements(source.zero_row);
  for_each_tile(grid, tiles, [&](int64_t index, int64_t image, int64_t row, int64_t column) HWY_ATTR {
    const float* rows[Transform::kFrom];
    for (int i = 0; i < Transform::kFrom; ++i) {
      const int64_t r = row - source.top + i;
      rows[i] = r >= 0 && r < images.height ? images.pixel(image, r, 0) : zero_row;
    }
    const int64_t first = column - source.left;
    Pack largest(0);
    for_each_vector(images.channels, [&](int64_t c) HWY_ATTR {
      Pack of_channels(0);
      transform_square<Transform>(
          [&](int j, Pack* line) HWY_ATTR {
            const bool inside = static_cast<uint64_t>(first + j) < static_cast<uint64_t>(images.width);
            HWY_UNROLL(6)
            for (int i = 0; i < Transform::kFrom; ++i) {
              line[i] = inside ? load(rows[i] + (first + j) * images.channels + c) : Pack(0);
            }
            if constexpr (kFindsFaults) of_channels = raised_to_line(of_channels, line);
          },
          [&](int i, const Pack* line)
              HWY_ATTR { store_line<6>(planes[int64_t{6} * i][index] + c, planes.step, line); });
      if constexpr (kFindsFaults)
        largest = hn::Max(largest.raw, (of_channels * load(&source.importance[c])).raw);
    });
    if constexpr (kFindsFaults) faults[index] = faults_of(source, grid.side, image, row, column, largest);
  });
}

HWY_INLINE bool is_finite(Pack sum) { return hn::AllFalse(Floats(), is_nan(sum - sum)); }

template <int kSide>
bool write_outputs(Images outputs, Span channels, const float* bias, Planes planes, const TileGrid& grid,
                   Span tiles) {
  Pack total(0);  // an infinity or a NaN in any output stays in it
  for_each_tile(grid, tiles, [&](int64_t index, int64_t image, int64_t row, int64_t column) HWY_ATTR {
    const int64_t rows = outputs.height - row;
    const int64_t columns = outputs.width - column;
    float* corner = outputs.pixel(image, row, column) + channels.begin;
    for_each_vector(channels.size(), [&](int64_t c) HWY_ATTR {
      const Pack shift = bias ? load(bias + channels.begin + c) : Pack(0);
      transform_square<Collect<kSide, kOfOutputs>>(
          [&](int j, Pack* line) HWY_ATTR { load_line<6>(line, planes[j][index] + c, 6 * planes.step); },
          [&](int i, const Pack* line) HWY_ATTR {
            if (i >= rows) return;
            total = total + sum_of_line<kSide>(line);
            float* to = corner + i * outputs.width * outputs.channels + c;
            HWY_UNROLL(4)
            for (int j = 0; j < kSide; ++j) {
              if (j < columns) store(to + j * outputs.channels, line[j] + shift);
            }
          });
    });
  });
  return is_finite(total);
}

template <int kSide>
void read_filters(float* planes, int64_t step, const float* taps, int64_t count) {
  for (int64_t c = 0; c < count; c += kLanes) {
    transform_square<Evaluate<kSide, kOfFilters>>(
        [&](int j, Pack* line) HWY_ATTR { load_line<kSide>(line, taps + j * count + c, kSide * count); },
        [&](int i, const Pack* line) HWY_ATTR { store_line<6>(planes + 6 * step * i + c, step, line); });
  }
}

template <int kSide>
bool write_filters(float* filters, float* peaks, Planes planes, int64_t count, int64_t channels) {
  Pack total(0);
  for (int64_t k = 0; k < count; ++k, filters += channels * kSide * kSide) {
    for_each_vector(channels, [&](int64_t c) HWY_ATTR {
      Pack peak(0);
      transform_square<Collect<kSide, kOfFilters>>(
          [&](int j, Pack* line) HWY_ATTR {
            load_line<6>(line, planes[j][k] + c, 6 * planes.step);
            peak = raised_to_line(peak, line);
          },
          [&](int i, const Pack* line) HWY_ATTR {
            total = total + sum_of_line<kSide>(line);
            store_line<kSide>(filters + kSide * channels * i + c, channels, line);
          });
      store(peaks + k * channels + c, peak);
    });
  }
  return is_finite(total);
}

}  // namespace

void inputs_to_planes(const Planes& planes, const TileSource& source, const TileGrid& grid, Span tiles,
                      TileFaults* faults) {
  faults != nullptr ? transform_tiles<OfInput, true>(planes, source, grid, tiles, faults)
                    : transform_tiles<OfInput>(planes, source, grid, tiles);
}

void grads_to_planes(const Planes& planes, const TileSource& source, const TileGrid& grid, Span tiles) {
  grid.side == 4 ? transform_tiles<Evaluate<4, kOfOutputs>>(planes, source, grid, tiles)
                 : transform_tiles<Evaluate<2, kOfOutputs>>(planes, source, grid, tiles);
}

bool planes_to_outputs(const Images& outputs, Span channels, const float* bias, const Planes& planes,
                       const TileGrid& grid, Span tiles) {
  return (grid.side == 4 ? write_outputs<4> : write_outputs<2>)(outputs, channels, bias, planes, grid, tiles);
}

void filters_to_planes(float* planes, int64_t step, const float* taps, int64_t count, int64_t side) {
  (side == 3 ? read_filters<3> : read_filters<5>)(planes, step, taps, count);
}

bool planes_to_filters(float* filters, float* peaks, const Planes& planes, int64_t count, int64_t channels,
                       int64_t side) {
  return (side == 3 ? write_filters<3> : write_filters<5>)(filters, peaks, planes, count, channels);
}

float largest_of_row(float* largest, const float* row, int64_t channels) {
  Pack of_row(0);
  for_each_vector(channels, [&](int64_t c) HWY_ATTR {
    of_row = raised_to(of_row, load(row + c));
    store(largest + c, raised_to(load(largest + c), load(row + c)));
  });
  return max_of_lanes(of_row);
}

float count_in_row(float* counts, const float* row, const float* peaks, float share, int64_t channels) {
  Pack of_row(0);
  for_each_pack(channels, [&](auto at) HWY_ATTR {
    const Pack below = select(abs(at.load(row)) < at.load(peaks) * Pack(share), Pack(1), Pack(0));
    of_row = of_row + below;
    at.store(counts, at.load(counts) + below);
  });
  return sum_of_lanes(of_row);
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(inputs_to_planes);
HWY_EXPORT(grads_to_planes);
HWY_EXPORT(planes_to_outputs);
HWY_EXPORT(filters_to_planes);
HWY_EXPORT(planes_to_filters);
HWY_EXPORT(largest_of_row);
HWY_EXPORT(count_in_row);

void transform_inputs(const Planes& planes, const TileSource& source, const TileGrid& grid, Span tiles,
                      TileFaults* faults) {
  HWY_DYNAMIC_DISPATCH(inputs_to_planes)(planes, source, grid, tiles, faults);
}

void transform_output_grads(const Planes& planes, const TileSource& source, const TileGrid& grid,
                            Span tiles) {
  HWY_DYNAMIC_DISPATCH(grads_to_planes)(planes, source, grid, tiles);
}

bool finish_outputs(const Images& outputs, Span channels, const float* bias, const Planes& planes,
                    const TileGrid& grid, Span tiles) {
  return HWY_DYNAMIC_DISPATCH(planes_to_outputs)(outputs, channels, bias, planes, grid, tiles);
}

void transform_filters(float* planes, int64_t step, const float* taps, int64_t count, int64_t filter_side) {
  HWY_DYNAMIC_DISPATCH(filters_to_planes)(planes, step, taps, count, filter_side);
}

bool finish_filter_grads(float* filters, float* peaks, const Planes& planes, int64_t count, int64_t channels,
                         int64_t filter_side) {
  return HWY_DYNAMIC_DISPATCH(planes_to_filters)(filters, peaks, planes, count, channels, filter_side);
}

float count_below(float* counts, const float* row, const float* peaks, float share, int64_t channels) {
  return HWY_DYNAMIC_DISPATCH(count_in_row)(counts, row, peaks, share, channels);
}

float track_largest(float* largest, const float* row, int64_t channels) {
  return HWY_DYNAMIC_DISPATCH(largest_of_row)(largest, row, channels);
}

}  // namespace tenon::cpu
#endif
