// For kernels in which a thread takes 16 bytes of neighbouring channels where it can, and else one.
#pragma once

#include <initializer_list>

#include "device.cuh"

namespace tenon::cuda {

/// Calls `body.operator()<Stored, kCount>()`. kCount divides `run`, and packs of it are aligned in `arrays`.
template <class Body>
void in_packs(Dtype dtype, int64_t run, std::initializer_list<Array> arrays, const Body& body) {
  in_stored(dtype, [&]<class Stored>() {
    constexpr int kWide = std::is_same_v<Stored, double> ? 1 : 16 / sizeof(Stored);
    const bool wide = run % kWide == 0 && std::ranges::all_of(arrays, [](Array array) {
                        return reinterpret_cast<uintptr_t>(array.data) % 16 == 0;
                      });
    wide ? body.template operator()<Stored, kWide>() : body.template operator()<Stored, 1>();
  });
}

/// The array is known to hold Stored.
template <class Stored, int kCount>
__device__ Items<Stored, kCount> pack_at(Array array, int64_t offset) {
  return *reinterpret_cast<Items<Stored, kCount>*>(static_cast<Stored*>(array.data) + offset);
}

template <class Stored, int kCount>
__device__ Items<Widened<Stored>, kCount> read_pack(Array from, int64_t offset) {
  return converted_items<Widened<Stored>>(pack_at<Stored, kCount>(from, offset));
}

template <class Stored, class T, int kCount>
__device__ void write_pack(Array to, int64_t offset, Items<T, kCount> items) {
  // Given a pointer to elements instead, nvcc stores them one by one inside a loop.
  static_cast<Items<Stored, kCount>*>(to.data)[offset / kCount] = converted_items<Stored>(items);
}

/// The largest of the values offered for each channel, and its tap. The first of equals wins, or the last
/// NaN.
template <class T, int kCount>
struct Maxima {
  Items<T, kCount> values;
  Items<int32_t, kCount> taps;

  __device__ explicit Maxima(int32_t first_tap) {
    for (int c = 0; c < kCount; ++c) {
      values.at[c] = -INFINITY;
      taps.at[c] = first_tap;
    }
  }

  __device__ void offer(Items<T, kCount> offered, int32_t tap) {
    for (int c = 0; c < kCount; ++c) {
      if (offered.at[c] > values.at[c] || std::isnan(offered.at[c])) {
        values.at[c] = offered.at[c];
        taps.at[c] = tap;
      }
    }
  }
};

}  // namespace tenon::cuda
