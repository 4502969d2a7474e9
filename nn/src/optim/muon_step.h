#pragma once

#include "tenon/optim/optimizers.h"

namespace tenon::optim {

/// Updates one matrix and its momentum.
void muon_step(const Tensor& param, const Tensor& grad, const Tensor& momentum, const MuonOptions& options);

}  // namespace tenon::optim
