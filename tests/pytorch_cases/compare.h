#pragma once

#include <optional>
#include <string>

#include "arguments.h"

namespace tenon::cases {

struct Fault {
  /// As the report groups them and as deliberate differences name them, such as "gradient values".
  std::string kind;
  std::string detail;
};

/// How `actual` differs from a recorded tensor: in "dtype", "shape", "values", "range", "sign of zero", or
/// as "non-finite", where the expected element is NaN or infinite. The worst of these is returned.
std::optional<Fault> compare(const Tensor& actual, const Json& expected);

}  // namespace tenon::cases
