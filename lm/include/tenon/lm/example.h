#pragma once

#include <cstdint>
#include <vector>

namespace tenon::lm {

/// The label of a token that a loss leaves out.
inline constexpr int64_t kIgnoredLabel = -100;

/// One sequence to train on. A token's label is the token itself, or kIgnoredLabel. The first label never
/// counts, because nothing predicts the first token.
struct Example {
  std::vector<int64_t> tokens;
  std::vector<int64_t> labels;

  /// The number of labels that count.
  int64_t targets() const {
    int64_t count = 0;
    for (size_t i = 1; i < labels.size(); ++i) count += labels[i] != kIgnoredLabel;
    return count;
  }
};

}  // namespace tenon::lm
