#include "sample_makers.h"

namespace tenon::detail {

const SampleTable& builtin_samples() {
  static const SampleTable samples = [] {
    SampleTable table;
#define TENON_ADDER(family) add_##family##_samples,
    for (const auto add_family : {TENON_FOR_EACH_FAMILY(TENON_ADDER)}) {
      // Each family starts from the seed, so that a new sample changes no other family's values.
      const GeneratorGuard fixed(Generator(2024));
      add_family(table);
    }
    return table;
  }();
  return samples;
}

}  // namespace tenon::detail
