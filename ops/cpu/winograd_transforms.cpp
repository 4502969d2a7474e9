#include "winograd_transforms.h"

#include "simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include "pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// The polynomials are evaluated at 0, +-a, +-b and infinity. These round less than the usual 1 and 2.
constexpr double kA = 0.625;
constexpr double kB = 1.5;
constexpr double kA2 = kA * kA;
constexpr double kB2 = kB * kB;
// The filters take Lagrange's denominators.
constexpr double kAtZero = 1 / (kA2 * kB2);
constexpr double kAtA = 1 / (2 * kA2 * (kA2 - kB2));
constexpr double kAtB = 1 / (2 * kB2 * (kB2 - kA2));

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

struct ToOutput {
  static constexpr int kFrom = 6;
  static constexpr int kTo = 4;
  static HWY_INLINE void apply(Pack* y, const Pack* m) {
    const Pack even_a = m[1] + m[2];
    const Pack even_b = m[3] + m[4];
    const Pack odd_a = (m[1] - m[2]) * Pack(kA);
    const Pack odd_b = (m[3] - m[4]) * Pack(kB);
    y[0] = m[0] + even_a + even_b;
    y[1] = odd_a + odd_b;
    y[2] = plus_times(even_a * Pack(kA2), kB2, even_b);
    y[3] = plus_times(plus_times(m[5], kA2, odd_a), kB2, odd_b);
  }
};

struct OfFilter {
  static constexpr int kFrom = 3;
  static constexpr int kTo = 6;
  static HWY_INLINE void apply(Pack* t, const Pack* g) {
    const Pack even_a = plus_times(g[0], kA2, g[2]) * Pack(kAtA);
    const Pack even_b = plus_times(g[0], kB2, g[2]) * Pack(kAtB);
    t[0] = g[0] * Pack(kAtZero);
    t[1] = plus_times(even_a, kA * kAtA, g[1]);
    t[2] = plus_times(even_a, -kA * kAtA, g[1]);
    t[3] = plus_times(even_b, kB * kAtB, g[1]);
    t[4] = plus_times(even_b, -kB * kAtB, g[1]);
    t[5] = g[2];
  }
};

// The transposes of the last two.
struct OfOutputGrad {
  static constexpr int kFrom = 4;
  static constexpr int kTo = 6;
  static HWY_INLINE void apply(Pack* t, const Pack* y) {
    const Pack even_a = plus_times(y[0], kA2, y[2]);
    const Pack odd_a = plus_times(y[1], kA2, y[3]);
    const Pack even_b = plus_times(y[0], kB2, y[2]);
    const Pack odd_b = plus_times(y[1], kB2, y[3]);
    t[0] = y[0];
    t[1] = plus_times(even_a, kA, odd_a);
    t[2] = plus_times(even_a, -kA, odd_a);
    t[3] = plus_times(even_b, kB, odd_b);
    t[4] = plus_times(even_b, -kB, odd_b);
    t[5] = y[3];
  }
};

struct ToFilterGrad {
  static constexpr int kFrom = 6;
  static constexpr int kTo = 3;
  static HWY_INLINE void apply(Pack* g, const Pack* m) {
    const Pack even_a = (m[1] + m[2]) * Pack(kAtA);
    const Pack even_b = (m[3] + m[4]) * Pack(kAtB);
    g[0] = plus_times(even_a + even_b, kAtZero, m[0]);
    g[1] = plus_times((m[1] - m[2]) * Pack(kA * kAtA), kB * kAtB, m[3] - m[4]);
    g[2] = plus_times(plus_times(m[5], kA2, even_a), kB2, even_b);
  }
};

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
    body(index, image, 4 * row, 4 * column);
    if (++column < grid.per_strip) continue;
    column = 0;
    if (++row < grid.strips_per_image) continue;
    row = 0;
    ++image;
  }
}

template <class Transform>
HWY_INLINE void transform_tiles(Planes planes, const TileSource& source, const TileGrid& grid, Span tiles) {
  const Images images = source.images;
  const float* zero_row = elements(source.zero_row);
  for_each_tile(grid, tiles, [&](int64_t index, int64_t image, int64_t row, int64_t column) HWY_ATTR {
    const float* rows[Transform::kFrom];
    for (int i = 0; i < Transform::kFrom; ++i) {
      const int64_t r = row - source.top + i;
      rows[i] = r >= 0 && r < images.height ? images.pixel(image, r, 0) : zero_row;
    }
    const int64_t first = column - source.left;
    for_each_vector(images.channels, [&](int64_t c) HWY_ATTR {
      transform_square<Transform>(
          [&](int j, Pack* line) HWY_ATTR {
            const bool inside = static_cast<uint64_t>(first + j) < static_cast<uint64_t>(images.width);
            HWY_UNROLL(6)
            for (int i = 0; i < Transform::kFrom; ++i) {
              line[i] = inside ? load(rows[i] + (first + j) * images.channels + c) : Pack(0);
            }
          },
          [&](int i, const Pack* line)
              HWY_ATTR { store_line<6>(planes[int64_t{6} * i][index] + c, planes.step, line); });
    });
  });
}

HWY_INLINE bool is_finite(Pack sum) { return hn::AllFalse(Floats(), is_nan(sum - sum)); }

}  // namespace

void inputs_to_planes(const Planes& planes, const TileSource& source, const TileGrid& grid, Span tiles) {
  transform_tiles<OfInput>(planes, source, grid, tiles);
}

void grads_to_planes(const Planes& planes, const TileSource& source, const TileGrid& grid, Span tiles) {
  transform_tiles<OfOutputGrad>(planes, source, grid, tiles);
}

bool planes_to_outputs(Images outputs, Span channels, const float* bias, Planes planes, const TileGrid& grid,
                       Span tiles) {
  Pack total(0);  // an infinity or a NaN in any output stays in it
  for_each_tile(grid, tiles, [&](int64_t index, int64_t image, int64_t row, int64_t column) HWY_ATTR {
    const int64_t rows = outputs.height - row;
    const int64_t columns = outputs.width - column;
    float* corner = outputs.pixel(image, row, column) + channels.begin;
    for_each_vector(channels.size(), [&](int64_t c) HWY_ATTR {
      const Pack shift = bias ? load(bias + channels.begin + c) : Pack(0);
      transform_square<ToOutput>([&](int j, Pack* line)
                                     HWY_ATTR { load_line<6>(line, planes[j][index] + c, 6 * planes.step); },
                                 [&](int i, const Pack* line) HWY_ATTR {
                                   if (i >= rows) return;
                                   total = total + ((line[0] + line[1]) + (line[2] + line[3]));
                                   float* to = corner + i * outputs.width * outputs.channels + c;
                                   HWY_UNROLL(4)
                                   for (int j = 0; j < 4; ++j) {
                                     if (j < columns) store(to + j * outputs.channels, line[j] + shift);
                                   }
                                 });
    });
  });
  return is_finite(total);
}

void filters_to_planes(float* planes, int64_t step, const float* taps, int64_t count) {
  for (int64_t c = 0; c < count; c += kLanes) {
    transform_square<OfFilter>(
        [&](int j, Pack* line) HWY_ATTR { load_line<3>(line, taps + j * count + c, 3 * count); },
        [&](int i, const Pack* line) HWY_ATTR { store_line<6>(planes + 6 * step * i + c, step, line); });
  }
}

bool planes_to_filters(float* filters, Planes planes, int64_t count, int64_t channels) {
  Pack total(0);
  for (int64_t k = 0; k < count; ++k, filters += 9 * channels) {
    for_each_vector(channels, [&](int64_t c) HWY_ATTR {
      transform_square<ToFilterGrad>([&](int j, Pack* line)
                                         HWY_ATTR { load_line<6>(line, planes[j][k] + c, 6 * planes.step); },
                                     [&](int i, const Pack* line) HWY_ATTR {
                                       total = total + (line[0] + line[1] + line[2]);
                                       store_line<3>(filters + 3 * channels * i + c, channels, line);
                                     });
    });
  }
  return is_finite(total);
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

void transform_inputs(const Planes& planes, const TileSource& source, const TileGrid& grid, Span tiles) {
  HWY_DYNAMIC_DISPATCH(inputs_to_planes)(planes, source, grid, tiles);
}

void transform_output_grads(const Planes& planes, const TileSource& source, const TileGrid& grid,
                            Span tiles) {
  HWY_DYNAMIC_DISPATCH(grads_to_planes)(planes, source, grid, tiles);
}

bool finish_outputs(const Images& outputs, Span channels, const float* bias, const Planes& planes,
                    const TileGrid& grid, Span tiles) {
  return HWY_DYNAMIC_DISPATCH(planes_to_outputs)(outputs, channels, bias, planes, grid, tiles);
}

void transform_filters(float* planes, int64_t step, const float* taps, int64_t count) {
  HWY_DYNAMIC_DISPATCH(filters_to_planes)(planes, step, taps, count);
}

bool finish_filter_grads(float* filters, const Planes& planes, int64_t count, int64_t channels) {
  return HWY_DYNAMIC_DISPATCH(planes_to_filters)(filters, planes, count, channels);
}

}  // namespace tenon::cpu
#endif
