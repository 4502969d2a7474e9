#pragma once

#include <string>

#include "tenon/detail/configured.h"

namespace tenon::nn {

struct DropoutOptions {
  double p = 0.5;
};

/// The common base of the dropout modules. The constructor throws unless `p` is in [0, 1].
struct DropoutBase : Module {
  double p;

  DropoutBase() : DropoutBase(DropoutOptions()) {}
  explicit DropoutBase(const DropoutOptions& options);
  explicit DropoutBase(detail::PlainNumber auto p) : DropoutBase(DropoutOptions{static_cast<double>(p)}) {}
  std::string extra_repr() const override;
};

/// In training mode, zeroes each element with probability `p` and scales the rest by 1 / (1 - p).
struct Dropout : DropoutBase {
  using DropoutBase::DropoutBase;
  Tensor operator()(const Tensor& input) const;
};

/// Like Dropout, but zeroes whole channels of an input [N,C,...].
struct Dropout2d : DropoutBase {
  using DropoutBase::DropoutBase;
  Tensor operator()(const Tensor& input) const;
};

}  // namespace tenon::nn
