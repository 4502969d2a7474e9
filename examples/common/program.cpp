#include "program.h"

#include <tenon/ops.h>
#include <tenon/parallel.h>

#include <cstdio>

#include "checkpointer.h"

namespace {

std::string speaker;  // which rank an error comes from

}  // namespace

int run_program(const std::function<void()>& body) {
  // A log that is piped or killed still gets each line as it is made.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    body();
    return 0;
  } catch (const Interrupted& interrupted) {
    std::printf("%s\n", interrupted.what());
    return 128 + interrupted.signal;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error%s: %s\n", speaker.c_str(), error.what());
    return 1;
  }
}

tenon::Device set_up(RunFlags& flags) {
  TENON_CHECK(flags.ranks == 0 || flags.ranks == world().size(), "--ranks {}, but there are {}: {}",
              flags.ranks, world().size(),
              tenon::distributed::is_available() ? "start the program with ./run, mpirun or srun"
                                                 : "this build has no MPI; install libopenmpi-dev");
  if (world().size() > 1) speaker = " on rank " + std::to_string(world().rank());
  if (world().rank() > 0) {
    TENON_CHECK(std::freopen("/dev/null", "w", stdout), "cannot silence this rank");
    flags.save = flags.log = flags.plot = flags.dump = flags.onnx = "";
    flags.profile.reset();
  }
  if (flags.threads > 0) tenon::set_num_threads(flags.threads);
  tenon::manual_seed(flags.seed);
  tenon::distributed::set_nccl_enabled(flags.nccl);
  if (flags.timeout_seconds > 0) tenon::distributed::set_timeout_seconds(flags.timeout_seconds);
  if (flags.device == "cuda" && world().size() > 1 && tenon::cuda::is_available()) {
    flags.device = tenon::Device(tenon::kCUDA, world().local_rank() % tenon::cuda::device_count()).str();
  }
  const tenon::Device device(flags.device);
  TENON_CHECK(!device.is_meta(), "--device: tensors on meta have no values to train");
  TENON_CHECK(device.is_cuda() || !flags.nccl, "--nccl needs --device cuda");
  return device;
}

std::pair<tenon::Tensor, double> draw_windows(const tenon::Tensor& all_windows, int64_t count) {
  TENON_CHECK(count >= world().size(), "--batch-size {} is too small for {} ranks", count, world().size());
  const tenon::Tensor starts = tenon::randint(all_windows.size(0), {count});
  world().broadcast(starts);
  const tenon::Tensor own = world().part_of(starts);
  return {all_windows.index_select(0, own),
          static_cast<double>(own.numel() * world().size()) / static_cast<double>(count)};
}

double mean_over_ranks(const tenon::Tensor& loss) {
  auto sum = loss.item<double>();
  world().all_reduce(tenon::from_blob(&sum, {}, tenon::kFloat64));
  return sum / world().size();
}

tenon::Dtype dtype_named(const std::string& name) {
  if (name == "bfloat16") return tenon::kBFloat16;
  return name == "float16" ? tenon::kFloat16 : tenon::kFloat32;
}
