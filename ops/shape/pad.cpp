// Padding that repeats the input's own elements. Each axis lists where its outputs come from.

#include <algorithm>

#include "ops/pooling/ops.h"
#include "ops/support/rules.h"
#include "ops/support/window.h"

namespace tenon {
namespace {

std::vector<int64_t> sources_along(std::string_view mode, int64_t size, int64_t before, int64_t after) {
  TENON_CHECK(std::min(before, after) >= -INT32_MAX && std::max(before, after) <= INT32_MAX,
              "the padding amounts ({}, {}) are too large; each magnitude must be below 2^31", before, after);
  // A circle closes around what is left after cropping.
  const int64_t first_kept = std::max<int64_t>(-before, 0);
  const int64_t kept = size - first_kept - std::max<int64_t>(-after, 0);
  TENON_CHECK(size + before + after >= 0,
              "the negative padding ({}, {}) crops more elements than a dimension with a size of {} has",
              before, after, size);
  TENON_CHECK(mode != "reflect" || std::max(before, after) < size,
              "reflection padding must be shorter than the size {} of the padded dimension, got ({}, {})",
              size, before, after);
  TENON_CHECK(mode != "circular" || std::max(before, after) <= kept,
              "circular padding can wrap around once at most, but ({}, {}) would wrap further in a dimension "
              "with a size of {}",
              before, after, size);
  std::vector<int64_t> sources(size + before + after);
  for (int64_t output = 0; output < std::ssize(sources); ++output) {
    const int64_t i = output - before;
    if (mode == "replicate") {
      sources[output] = std::clamp<int64_t>(i, 0, size - 1);
    } else if (mode == "reflect") {
      sources[output] = i < size ? std::abs(i) : 2 * (size - 1) - i;
    } else {
      sources[output] = first_kept + (i - first_kept + kept) % kept;
    }
  }
  return sources;
}

AxisMap picking(int64_t size, const std::vector<int64_t>& sources) {
  AxisMap map{.input_size = size};
  for (const int64_t source : sources) map.outputs.push_back({{source, 1}});
  return map;
}

}  // namespace

Tensor pad(const Tensor& self, IntArrayRef pad, std::string_view mode, std::optional<double> value) try {
  if (mode == "constant") return constant_pad_nd(self, pad, value.value_or(0));
  TENON_CHECK(mode == "reflect" || mode == "replicate" || mode == "circular",
              "the mode must be 'constant', 'reflect', 'replicate' or 'circular', got '{}'", mode);
  TENON_CHECK(value.value_or(0) == 0,
              "mode '{}' takes no value to fill with, got {}; only mode 'constant' does", mode, *value);
  const int64_t axes = std::ssize(pad) / 2;
  const int64_t leading = self.dim() - axes;
  TENON_CHECK(pad.size() % 2 == 0 && axes >= 1 && axes <= 3 && (leading == 1 || leading == 2),
              "mode '{}' takes one to three (before, after) pairs, which must cover all but the first one or "
              "two dimensions; got padding {} for shape {}",
              mode, pad, self.sizes());
  if (mode != "circular") {
    TENON_CHECK(self.dtype() != kBool, "mode '{}' is not defined for bools", mode);
    TENON_CHECK(detail::checked_numel(self.sizes().slice(leading - 1)) > 0,
                "the input is empty, but only the batch dimension may have size 0, got shape {}",
                self.sizes());
  }
  std::vector<std::vector<int64_t>> sources;
  sources.reserve(axes);
  for (int64_t axis = 0; axis < axes; ++axis) {
    sources.push_back(sources_along(mode, self.size(-1 - axis), pad[2 * axis], pad[2 * axis + 1]));
  }
  TENON_CHECK(
      mode == "circular" || std::ranges::any_of(sources, [](const auto& list) { return !list.empty(); }),
      "the padding {} leaves nothing of an input of shape {}", pad, self.sizes());

  // Between convolutions: one pass that moves whole pixels, forward and backward.
  if (axes == 2 && self.is_floating_point() && self.suggest_memory_format() == MemoryFormat::ChannelsLast) {
    return op::resample2d(self, picking(self.size(2), sources[1]), picking(self.size(3), sources[0]));
  }
  Tensor padded = self;
  for (int64_t axis = 0; axis < axes; ++axis) {
    padded = padded.index_select(-1 - axis, tensor(sources[axis], self.device()));
  }
  return padded;
} catch (...) {
  detail::rethrow_in("pad");
}

}  // namespace tenon
