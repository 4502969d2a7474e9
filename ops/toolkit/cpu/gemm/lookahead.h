// Memory that a kernel's next step needs, fetched a little at a time while this step multiplies. A core of a
// large server reads the shared cache hardly faster than memory, and by itself fetches ahead only in what it
// is already reading.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "tenon/array_ref.h"

namespace tenon::cpu {

class Lookahead {
 public:
  /// Both arrays are done after that many steps.
  Lookahead(ArrayRef<float> first, ArrayRef<float> second, int64_t steps)
      : current_(first.empty() ? second : first),
        next_(first.empty() ? first : second),
        step_floats_((std::ssize(first) + std::ssize(second)) / steps + 1) {}

  void advance(int64_t steps) {
    advance(steps, [](const float* line) { __builtin_prefetch(line, 0, 2); });
  }

  /// Calls `fetch` with one address for each cache line's worth of floats that these steps cover.
  template <class Fetch>
  void advance(int64_t steps, const Fetch& fetch) {
    for (int64_t wanted = steps * step_floats_; wanted > 0 && !current_.empty();) {
      const int64_t end = std::min(done_ + wanted, std::ssize(current_));
      for (int64_t i = (done_ + kLineFloats - 1) & -kLineFloats; i < end; i += kLineFloats)
        fetch(current_.data() + i);
      wanted -= end - done_;
      done_ = end;
      if (end == std::ssize(current_)) {
        current_ = std::exchange(next_, {});
        done_ = 0;
      }
    }
  }

 private:
  static constexpr int64_t kLineFloats = 16;

  ArrayRef<float> current_;
  ArrayRef<float> next_;
  int64_t step_floats_;
  int64_t done_ = 0;
};

}  // namespace tenon::cpu
