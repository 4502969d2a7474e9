// The sizes that convolution, pooling and padding modules take.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>

#include "tenon/error.h"

namespace tenon::nn {

/// One number for all N axes, or one for each: `3`, or `{3, 5}`.
template <size_t N>
struct Size : std::array<int64_t, N> {
  constexpr Size(int64_t all) { this->fill(all); }
  template <std::integral... Each>
    requires(N > 1 && sizeof...(Each) == N)
  constexpr Size(Each... each) : std::array<int64_t, N>{static_cast<int64_t>(each)...} {}
};
using Size2d = Size<2>;

/// A convolution's padding: a size, "valid" or "same".
template <size_t N>
struct Padding : Size<N> {
  using Size<N>::Size;
  constexpr Padding(Size<N> size) : Size<N>(size) {}
  template <std::convertible_to<std::string_view> Name>
  Padding(const Name& name) : Size<N>(0), same(std::string_view(name) == "same") {
    TENON_CHECK(same || std::string_view(name) == "valid",
                "a convolution's padding must be a size, 'valid' or 'same', got '{}'", name);
  }

  bool same = false;
};

/// The stride of a pooling module. If absent, the stride is the kernel size.
template <size_t N>
struct Stride : std::optional<Size<N>> {
  using std::optional<Size<N>>::optional;
  constexpr Stride(int64_t rows, int64_t columns)
    requires(N == 2)
      : std::optional<Size<N>>(Size<N>(rows, columns)) {}
  constexpr Stride(int64_t slices, int64_t rows, int64_t columns)
    requires(N == 3)
      : std::optional<Size<N>>(Size<N>(slices, rows, columns)) {}
};

}  // namespace tenon::nn
