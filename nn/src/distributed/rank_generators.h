// Giving each rank random numbers of its own.
#pragma once

#include "tenon/distributed/group.h"
#include "tenon/generator.h"

namespace tenon::detail {

/// Restarts the generator from a seed that its state and the rank fix.
void reseed_for_rank(Generator generator, int rank);

/// Does that on each rank whose generator has the seed of an earlier rank's. All the ranks call it.
void separate_generators(const Generator& generator, const distributed::Group& group);

}  // namespace tenon::detail
