// Joining the ranks that a launcher started.

#include <sched.h>

#include "core/src/cpu/usable_cpus.h"
#include "group_state.h"
#include "tenon/factories.h"

namespace tenon::distributed {
namespace {

int rank_on_machine = 0;

// Ranks that are bound to cores of their own keep them all. Those that see the same cores divide them.
int ranks_on_same_cores(detail::Communicator& machine) {
  cpu_set_t own{};
  sched_getaffinity(0, sizeof own, &own);
  machine.begin_call("the start of the program");
  std::vector<cpu_set_t> all(machine.size());
  machine.all_gather(from_blob(all.data(), {machine.size(), sizeof own}, kUInt8),
                     from_blob(&own, {sizeof own}, kUInt8));
  int count = 0;
  for (cpu_set_t& other : all) {
    CPU_AND(&other, &other, &own);
    count += CPU_COUNT(&other) > 0 ? 1 : 0;
  }
  return std::max(count, 1);
}

// A rank that waits in another call gets an error from this. There is no deadline here, because one rank may
// well go on alone for hours, and leaving would end its job.
bool all_are_exiting() try {
  if (detail::GroupState* state = Group::world().state()) state->host->drop_deadline();
  Group::world().check_same("the end of the program");
  return true;
} catch (const Error&) {
  return false;
}

}  // namespace

Group Group::world() {
  // Never destroyed, since it is needed at exit.
  static const auto* const world = [] {
    std::unique_ptr<detail::Communicator> all = detail::start_mpi(all_are_exiting);
    if (!all) return new Group;
    const std::unique_ptr<detail::Communicator> machine = all->split_by_machine();
    rank_on_machine = machine->rank();
    detail::share_cpus_among(ranks_on_same_cores(*machine));
    return new Group(std::make_shared<detail::GroupState>(detail::GroupState{std::move(all)}));
  }();
  return *world;
}

int Group::local_rank() const { return rank_on_machine; }

}  // namespace tenon::distributed
