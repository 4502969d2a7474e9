// Helpers for the operators that slide a window over images.
#pragma once

#include <functional>

#include "tenon/window.h"

namespace tenon {

/// For references. Calls `body(tap, inputs, outputs)` for each tap, in row-major order, with views of the
/// input elements that it reads and of the matching elements of any output-shaped tensor.
using RegionOf = std::function<Tensor(const Tensor&)>;
void for_each_tap(
    const Window& window, const Tensor& input,
    const std::function<void(int64_t tap, const Tensor& inputs, const RegionOf& outputs)>& body);

/// Applies `batched`, which takes [N,C,H,W], to that or to a single image [C,H,W].
Tensor on_images(const char* name, const Tensor& input, const std::function<Tensor(const Tensor&)>& batched);

/// Applies `batched` to sequences [N,C,L] or [C,L] as images of one row. The result is contiguous.
Tensor on_sequences(const char* name, const Tensor& input,
                    const std::function<Tensor(const Tensor&)>& batched);

/// A size for sequences as one for images, with `rows` in front. An empty list stays empty.
DimVector with_rows(int64_t rows, const char* name, IntArrayRef size);

}  // namespace tenon
