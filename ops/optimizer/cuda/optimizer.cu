// An optimizer's step over many parameters in one launch, by the rules that the CPU runs.

#include <cstring>

#include "launchers.h"
#include "live_rule.h"
#include "ops/toolkit/cuda/device.cuh"

namespace tenon::cuda {
namespace {

using std::fma, std::sqrt;

TENON_HD float select(bool condition, float if_true, float if_false) {
  return condition ? if_true : if_false;
}
// A GPU is as fast on subnormals as on other numbers.
TENON_HD float kept(float moment) { return moment; }

#include "ops/optimizer/step_rules.inc"

struct Element {
  int64_t index;

  TENON_HD float load(const float* row) const { return row[index]; }
  TENON_HD void store(float* row, float value) const { row[index] = value; }
};

constexpr int kTensors = 64;  // their table must fit in a launch's 4 KiB of arguments
constexpr int64_t kBlockElements = 8 * kBlock;

struct Table {
  StepRows rows[kTensors];
  int ends[kTensors];  // each tensor's blocks end here
};

template <class Rule>
__global__ void step(const __grid_constant__ Table table, const Rule given, const Rule* live) {
  const Rule rule = live != nullptr ? *live : given;
  int tensor = 0;
  while (static_cast<int>(blockIdx.x) >= table.ends[tensor]) ++tensor;
  const StepRows& rows = table.rows[tensor];
  const int64_t first = (blockIdx.x - (tensor == 0 ? 0 : table.ends[tensor - 1])) * kBlockElements;
  const int64_t end = std::min(rows.count, first + kBlockElements);
  for (int64_t i = first + threadIdx.x; i < end; i += kBlock) rule(Element{i}, rows);
}

void write_rule(const AnyStep& any_step, void* bytes) {
  with_rule<float>(any_step, [&](const auto& rule) { std::memcpy(bytes, &rule, sizeof(rule)); });
}

}  // namespace

void launch_step(const AnyStep& any_step, const StepRows* rows, size_t count) {
  while (count > 0) {
    Table table = {};
    int blocks = 0;
    for (int i = 0; i < kTensors && count > 0; ++i, ++rows, --count) {
      table.rows[i] = *rows;
      blocks += static_cast<int>(blocks_for(rows->count, kBlockElements));
      table.ends[i] = blocks;
    }
    with_rule<float>(any_step, [&]<class Rule>(Rule rule) {
      launch(step<Rule>, {blocks, kBlock}, table, rule,
             static_cast<const Rule*>(live_rule(sizeof(Rule), write_rule)));
    });
  }
}

}  // namespace tenon::cuda
