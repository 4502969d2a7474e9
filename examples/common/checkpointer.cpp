#include "checkpointer.h"

#include <fmt/format.h>
#include <tenon/factories.h>
#include <zlib.h>

#include <atomic>
#include <csignal>
#include <filesystem>

#include "program.h"

namespace {

constexpr auto kShortestInterval = std::chrono::seconds(1);
constexpr int kWorkPerSave = 50;  // which keeps saving under 2% of the run

std::atomic<int> pending_signal = 0;

void handle_signals(void (*handler)(int)) {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, handler);
}

}  // namespace

Checkpointer::Checkpointer(const RunFlags& flags, int64_t steps, tenon::RunParts parts,
                           tenon::Metadata settings)
    : path_(flags.checkpoint), steps_(steps), parts_(std::move(parts)), settings_(std::move(settings)) {
  if (path_.empty()) return;
  parts_.emplace_back("step", steps_done_);
  settings_["--seed"] = std::to_string(flags.seed);
  settings_["--precision"] = flags.precision;
  const bool resumes = std::filesystem::exists(path_);
  world().check_same(path_ + (resumes ? " exists" : " does not exist"));
  if (resumes) {
    tenon::load_checkpoint(path_, parts_, settings_, world());
    TENON_CHECK(steps_done_ >= 0 && steps_done_ <= steps, "{} is at step {}, but this run has only {}", path_,
                steps_done_, steps);
    fmt::print("resuming from step {} of {}\n", steps_done_, steps);
  }
  next_save_ = Clock::now() + kShortestInterval;
  handle_signals([](int signal) { pending_signal = signal; });
}

Checkpointer::~Checkpointer() {
  if (!path_.empty()) handle_signals(SIG_DFL);
}

void Checkpointer::end_step() {
  ++steps_done_;
  if (path_.empty()) return;
  const Clock::time_point start = Clock::now();
  // The first rank's clock decides, and any rank's signal.
  int news[] = {world().rank() == 0 && start >= next_save_, pending_signal};
  world().all_reduce(tenon::from_blob(news, {2}, tenon::kInt32), tenon::distributed::ReduceOp::Max);
  const auto [due, signal] = news;
  if (due == 0 && signal == 0 && !finished()) return;
  tenon::save_checkpoint(path_, parts_, settings_, world());
  if (signal != 0) {
    throw Interrupted(fmt::format("interrupted: step {} is saved in {}", steps_done_, path_), signal);
  }
  const Clock::time_point end = Clock::now();
  next_save_ = end + std::max<Clock::duration>(kShortestInterval, kWorkPerSave * (end - start));
}

std::string fingerprint(const tenon::Tensor& values) {
  const tenon::Tensor dense = values.contiguous();
  return fingerprint({static_cast<const char*>(dense.data_ptr()), static_cast<size_t>(dense.nbytes())});
}

std::string fingerprint(std::string_view bytes) {
  return fmt::format("{} bytes with CRC {:08x}", bytes.size(),
                     crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}
