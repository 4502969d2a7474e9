#pragma once

#include <tenon/state_dict.h>
#include <tenon/summary_writer.h>

#include <optional>

#include "plot.h"
#include "run_flags.h"

/// Keeps a run's curves, for `--log DIR` and `--plot FILE`. As a part of a checkpoint, it makes them whole
/// across restarts.
class Dashboard {
 public:
  Dashboard(const RunFlags& flags, std::string title);

  /// Curves whose names agree up to their last `/` share a chart.
  void record(const std::string& name, int64_t step, double value);
  /// Throws if it is not finite, so that no checkpoint of a ruined model replaces a good one.
  void record_loss(int64_t step, double loss);
  /// Records a result of the finished run, and draws the plot. Throws if the result is not finite, as when
  /// the last step has ruined the model.
  void finish(const std::string& name, double value);

  tenon::StateDict state_dict() const;
  void load_state_dict(const tenon::StateDict& state);

 private:
  std::string log_folder_;
  std::string plot_path_;
  std::string title_;
  Curves curves_;
  int64_t last_step_ = 0;
  std::optional<tenon::SummaryWriter> log_;
};
