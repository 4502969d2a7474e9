#pragma once

#include <vector>

#include "tenon/generator.h"

namespace tenon::detail {

/// One range of random numbers, as it was reserved.
struct Draw {
  int64_t elements;
  RandomStream stream;
};

/// For a scope, notes each range that this thread reserves from any generator, or hands the noted ranges
/// out again and leaves the generators where they are, or throws before any generator has moved.
class RandomTape {
 public:
  enum class Mode : uint8_t { Record, Play, Refuse };

  RandomTape(Mode mode, std::vector<Draw>& draws);
  RandomTape(const RandomTape&) = delete;
  RandomTape& operator=(const RandomTape&) = delete;
  ~RandomTape();

 private:
  friend class tenon::Generator;

  RandomStream play(int64_t elements);

  Mode mode_;
  std::vector<Draw>& draws_;
  size_t played_ = 0;
  RandomTape* outer_;
};

}  // namespace tenon::detail
