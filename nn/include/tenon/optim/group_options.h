// The options of one parameter group of a built-in optimizer. They mirror the options in optimizers.h, but
// each may be omitted, and then takes the optimizer's value. An options struct from optimizers.h converts to
// the matching struct here.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

namespace tenon::optim {

struct SGDGroupOptions {
  std::optional<double> lr = {};
  std::optional<double> momentum = {};
  std::optional<double> dampening = {};
  std::optional<double> weight_decay = {};
  std::optional<bool> nesterov = {};
  std::optional<bool> maximize = {};
};

struct AdamGroupOptions {
  std::optional<double> lr = {};
  std::tuple<std::optional<double>, std::optional<double>> betas = {};
  std::optional<double> eps = {};
  std::optional<double> weight_decay = {};
  std::optional<bool> amsgrad = {};
  std::optional<bool> maximize = {};
  std::optional<bool> decoupled_weight_decay = {};
};

struct AdamWGroupOptions {
  std::optional<double> lr = {};
  std::tuple<std::optional<double>, std::optional<double>> betas = {};
  std::optional<double> eps = {};
  std::optional<double> weight_decay = {};
  std::optional<bool> amsgrad = {};
  std::optional<bool> maximize = {};
};

struct NAdamGroupOptions {
  std::optional<double> lr = {};
  std::tuple<std::optional<double>, std::optional<double>> betas = {};
  std::optional<double> eps = {};
  std::optional<double> weight_decay = {};
  std::optional<double> momentum_decay = {};
  std::optional<bool> decoupled_weight_decay = {};
  std::optional<bool> maximize = {};
};

struct RAdamGroupOptions {
  std::optional<double> lr = {};
  std::tuple<std::optional<double>, std::optional<double>> betas = {};
  std::optional<double> eps = {};
  std::optional<double> weight_decay = {};
  std::optional<bool> decoupled_weight_decay = {};
  std::optional<bool> maximize = {};
};

struct AdafactorGroupOptions {
  std::optional<double> lr = {};
  std::optional<double> beta2_decay = {};
  std::tuple<std::optional<double>, std::optional<double>> eps = {};
  std::optional<double> d = {};
  std::optional<double> weight_decay = {};
  std::optional<bool> maximize = {};
};

struct RMSpropGroupOptions {
  std::optional<double> lr = {};
  std::optional<double> alpha = {};
  std::optional<double> eps = {};
  std::optional<double> weight_decay = {};
  std::optional<double> momentum = {};
  std::optional<bool> centered = {};
  std::optional<bool> maximize = {};
};

struct AdagradGroupOptions {
  std::optional<double> lr = {};
  std::optional<double> lr_decay = {};
  std::optional<double> weight_decay = {};
  std::optional<double> initial_accumulator_value = {};
  std::optional<double> eps = {};
  std::optional<bool> maximize = {};
};

struct AdadeltaGroupOptions {
  std::optional<double> lr = {};
  std::optional<double> rho = {};
  std::optional<double> eps = {};
  std::optional<double> weight_decay = {};
  std::optional<bool> maximize = {};
};

struct MuonGroupOptions {
  std::optional<double> lr = {};
  std::optional<double> weight_decay = {};
  std::optional<double> momentum = {};
  std::optional<bool> nesterov = {};
  std::tuple<std::optional<double>, std::optional<double>, std::optional<double>> ns_coefficients = {};
  std::optional<double> eps = {};
  std::optional<int64_t> ns_steps = {};
  std::optional<std::string> adjust_lr_fn = {};
};

}  // namespace tenon::optim
