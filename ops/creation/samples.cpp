#include "sample_makers.h"

namespace tenon::detail {

void add_creation_samples(SampleTable& table) {
  add(table, {"copy"},
      {{x({3, 4}), x({3, 4})}, {x({3, 4}), x({4})}, {x({2}), integers({2})}, {x({0}), x({})}});
  add(table, {"fill"}, {{x({3, 4}), 1.5}, {x({0}), 1}, {mask({3}), true}});
  add(table, {"to"},
      {{x({2, 3, 2, 2}), Device(kCPU), kFloat64, MemoryFormat::ChannelsLast},
       {x({0}), Device(kCPU), kFloat64, MemoryFormat::Preserve},
       {integers({5}), Device(kCPU), kBool, MemoryFormat::Contiguous}});
  add(table, {"arange"},
      {{2, 11, 3, Device(kCPU), kInt64},
       {1, 0, -0.25, Device(kCPU), kFloat32},
       {0, 0, 1, Device(kCPU), kInt32}});
  add(table, {"uniform", "normal"}, {{constant({3, 7}), 1, 3, kStream}, {constant({0}), 0, 1, kStream}});
  add(table, {"random_integers"}, {{integers({3, 7}), -3, 9, kStream}, {constant({0}), 0, 2, kStream}});
  add(table, {"dropout"}, {{x({3, 7}), 0.3, kStream}, {x({4}), 1.0, kStream}, {x({0}), 0.5, kStream}});
}

}  // namespace tenon::detail
