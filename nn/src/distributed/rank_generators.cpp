#include "rank_generators.h"

#include "core/src/random/philox.h"
#include "tenon/ops.h"

namespace tenon::detail {

void reseed_for_rank(Generator generator, int rank) {
  generator.set_current_seed(random_bits(generator.reserve(0), rank));
}

// Equal seeds at different positions would still give the same numbers, only shifted.
void separate_generators(const Generator& generator, const distributed::Group& group) {
  const auto seed = static_cast<int64_t>(generator.current_seed());
  const Tensor earlier_seeds = group.all_gather(tensor(seed)).slice(0, 0, group.rank());
  if ((earlier_seeds == seed).any().item<bool>()) reseed_for_rank(generator, group.rank());
}

}  // namespace tenon::detail
