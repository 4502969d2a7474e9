#include "launchers.h"
#include "ops/optimizer/ops.h"

namespace tenon::cuda {

void add_optimizer_kernels() {
  add_step_kernels(kCUDA, [](Device device, const AnyStep& step, ArrayRef<StepRows> rows) {
    const DeviceGuard guard(device.index());
    launch_step(step, rows.data(), rows.size());
  });
}

}  // namespace tenon::cuda
