#include "dashboard.h"

#include <tenon/factories.h>

#include <algorithm>
#include <cmath>

Dashboard::Dashboard(const RunFlags& flags, std::string title)
    : log_folder_(flags.log), plot_path_(flags.plot), title_(std::move(title)) {}

void Dashboard::record(const std::string& name, int64_t step, double value) {
  if (!log_folder_.empty()) {
    // Opened only now, when a checkpoint has told which steps of an earlier log will be repeated.
    if (!log_) log_.emplace(log_folder_, tenon::SummaryWriterOptions{.purge_step = last_step_ + 1});
    log_->add_scalar(name, value, step);
  }
  curves_[name].push_back({static_cast<double>(step), value});
  last_step_ = step;
}

void Dashboard::record_loss(int64_t step, double loss) {
  TENON_CHECK(std::isfinite(loss), "the loss became {} at step {}; try a lower --lr", loss, step);
  record("loss/training", step, loss);
}

void Dashboard::finish(const std::string& name, double value) {
  TENON_CHECK(std::isfinite(value), "the trained model's {} is {}; try a lower --lr", name, value);
  record(name, last_step_, value);
  if (!plot_path_.empty()) tenon::save_bytes(plot_as_svg(title_, curves_), plot_path_);
}

tenon::StateDict Dashboard::state_dict() const {
  tenon::StateDict state;
  for (const auto& [name, points] : curves_) {
    state[name] = tenon::empty({std::ssize(points), 2}, tenon::kFloat64);
    std::ranges::copy(points, static_cast<Point*>(state[name].data_ptr()));
  }
  return state;
}

void Dashboard::load_state_dict(const tenon::StateDict& state) {
  Curves curves;
  int64_t last_step = 0;
  for (const auto& [name, saved] : state) {
    TENON_CHECK(saved.dim() == 2 && saved.size(0) > 0 && saved.size(1) == 2,
                "the curve '{}' has shape {}, not that of steps and values", name, saved.sizes());
    curves[name].resize(saved.size(0));
    tenon::from_blob(curves[name].data(), saved.sizes(), tenon::kFloat64).copy_(saved);
    last_step = std::max(last_step, saved[-1][0].item<int64_t>());
  }
  curves_ = std::move(curves);
  last_step_ = last_step;
}
