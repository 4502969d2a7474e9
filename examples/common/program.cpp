#include "program.h"

#include <tenon/error.h>
#include <tenon/generator.h>
#include <tenon/parallel.h>

#include <cstdio>

#include "checkpointer.h"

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
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}

tenon::Device set_up(const RunFlags& flags) {
  if (flags.threads > 0) tenon::set_num_threads(flags.threads);
  tenon::manual_seed(flags.seed);
  const tenon::Device device(flags.device);
  TENON_CHECK(!device.is_meta(), "--device: tensors on meta have no values to train");
  return device;
}

tenon::Dtype precision_of(const RunFlags& flags) {
  if (flags.precision == "bfloat16") return tenon::kBFloat16;
  return flags.precision == "float16" ? tenon::kFloat16 : tenon::kFloat32;
}
