// Ranks that never come, and MPI's rules for threads. scenarios.cpp has what the ranks do.

#include "programs.h"

namespace tenon::test {
namespace {

struct Scenario {
  Scenario(int ranks, const std::string& name)
      : outcome(run(folder, "timeout 100 '" TENON_SOURCE_DIR "/scripts/launch' " + std::to_string(ranks) +
                                " '" TENON_SCENARIOS_PROGRAM "' " + name)) {}

  void check_rank(int rank, const std::vector<std::string>& parts) const {
    const std::string text = read_file(folder / ("rank-" + std::to_string(rank)));
    for (const std::string& part : parts)
      CHECK_MESSAGE(text.find(part) != std::string::npos, part, " is not in: ", text, outcome.errors);
  }

  TempFolder folder;
  Outcome outcome;
};

}  // namespace

TEST_SUITE_BEGIN("rank_scenarios");

TEST_CASE("every rank that waits for a stopped one names the call, the group and that rank") {
  const Scenario scenario(3, "stopped");
  for (const int rank : {0, 1}) {
    scenario.check_rank(rank, {"in 'all_reduce to the sum of float32 [3]' on group world (ranks 0-2)",
                               rank == 0 ? "the timeout of 0.2 s passed" : "rank 0 had given up",
                               "; rank 2 did not answer\nthis rank can no longer reach the others"});
  }
  // The job ends with a failure, although the ranks return 0.
  CHECK(scenario.outcome.status == 1);
}

TEST_CASE("a backward pass does not wait for ever for a stopped rank") {
  const Scenario scenario(3, "stopped-in-backward");
  for (const int rank : {0, 1})
    scenario.check_rank(rank, {"DataParallel::backward: ", "(ranks 0-2)", "; rank 2 did not answer"});
}

TEST_CASE("ranks that wait in two different groups each learn where the others are") {
  const Scenario scenario(3, "two-groups");
  const std::string barrier = "'barrier' on group world (ranks 0-2)";
  const std::string broadcast = "'broadcast from rank 0 of float32 [1]' on group world.1 (ranks 1-2)";
  for (const int rank : {0, 1})
    scenario.check_rank(rank, {"gave up waiting in " + barrier, "; rank 2 waited in " + broadcast});
  scenario.check_rank(2, {"gave up waiting in " + broadcast, "; rank 1 waited in " + barrier});
}

TEST_CASE("a rank may work on after the others have finished, for longer than the timeout") {
  const Scenario scenario(2, "alone");
  CHECK(scenario.outcome.status == 0);
  scenario.check_rank(0, {"finished"});
}

TEST_CASE("a second thread may talk only if the program's MPI allows it") {
  const Scenario funneled(2, "funneled");
  CHECK(funneled.outcome.status == 0);
  funneled.check_rank(1, {"only from the thread that started it", "MPI_THREAD_SERIALIZED\nno error"});
  const Scenario serialized(2, "serialized");
  CHECK(serialized.outcome.status == 0);
  serialized.check_rank(1, {"no error\nno error"});
}

TEST_CASE("two threads may each be in a group of their own") {
  const Scenario scenario(2, "two-threads");
  CHECK(scenario.outcome.status == 0);
  scenario.check_rank(1, {"40"});
}

TEST_SUITE_END();

}  // namespace tenon::test
