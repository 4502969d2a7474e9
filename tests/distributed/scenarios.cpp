// The ranks that scenarios_test.cpp starts. Each writes what happened to it in the file `rank-N`.

#include <mpi.h>
#include <tenon/distributed/data_parallel.h>
#include <tenon/nn/linear.h>
#include <tenon/ops.h>

#include <csignal>
#include <filesystem>
#include <map>
#include <thread>

namespace {

namespace dist = tenon::distributed;
using dist::Group;

constexpr double kShortTimeout = 0.2;

void sleep_seconds(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }

std::string outcome_of(const std::function<void()>& call) try {
  call();
  return "no error\n";
} catch (const tenon::Error& error) {
  return std::string(error.what()) + "\n";
}

void write_outcome(const std::string& text) {
  tenon::save_bytes(text, "rank-" + std::to_string(Group::world().rank()));
}

void await_files(const std::string& prefix, int ranks) {
  for (int rank = 0; rank < ranks; ++rank) {
    while (!std::filesystem::exists(prefix + std::to_string(rank))) sleep_seconds(0.01);
  }
}

// Only rank 0 has a short timeout, so the others must learn from it. No rank leaves before the first
// `waiting` ones have written their errors, since that would end the job.
void wait_in_vain(int waiting, const std::function<void()>& call) {
  if (Group::world().rank() == 0) dist::set_timeout_seconds(kShortTimeout);
  const std::string first = outcome_of(call);
  write_outcome(first + outcome_of([] { Group::world().barrier(); }));
  await_files("rank-", waiting);
}

// The other ranks have left their last call by then, which might otherwise wait for the stopped one.
void stop_rank_2() {
  const int rank = Group::world().rank();
  tenon::save_bytes("", "ready-" + std::to_string(rank));
  await_files("ready-", 3);
  if (rank == 2) std::raise(SIGSTOP);
}

void stopped_rank() {
  stop_rank_2();
  wait_in_vain(2, [] { Group::world().all_reduce(tenon::ones({3})); });
}

void stopped_rank_in_backward() {
  tenon::nn::Linear model(2, 2);
  dist::DataParallel parallel(model);
  const auto pass = [&] { parallel.backward(model(tenon::ones({2})).sum()); };
  pass();
  stop_rank_2();
  wait_in_vain(2, pass);
}

void two_groups() {
  const Group world = Group::world();
  const Group pair = world.split(world.rank() == 0 ? 0 : 1);
  wait_in_vain(3, [&] { world.rank() == 2 ? pair.broadcast(tenon::ones({1})) : world.barrier(); });
}

void rank_that_goes_on_alone() {
  Group::world().barrier();
  dist::set_timeout_seconds(kShortTimeout);
  if (Group::world().rank() == 0) sleep_seconds(3);
  write_outcome("finished");
}

void call_from_other_thread(int level) {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, level, &provided);
  const Group copy = Group::world().split(0);
  std::string outcome;
  std::thread([&] { outcome = outcome_of([&] { copy.barrier(); }); }).join();
  write_outcome(outcome + outcome_of([&] { copy.barrier(); }));
  MPI_Finalize();
}

// MPI lets one thread in at a time here, and each rank's threads get there in another order.
void two_threads_at_once() {
  const auto count_in = [](const Group& group) {
    const tenon::Tensor sum = tenon::zeros({}, tenon::kInt64);
    for (int i = 0; i < 20; ++i) group.all_reduce(sum.add_(1), dist::ReduceOp::Max);
    return sum.item<int64_t>();
  };
  const Group copy = Group::world().split(0);
  int64_t in_copy = 0;
  std::thread other([&] { in_copy = count_in(copy); });
  const int64_t in_world = count_in(Group::world());
  other.join();
  write_outcome(std::to_string(in_copy + in_world));
}

}  // namespace

int main(int /*count*/, char** arguments) {
  const std::map<std::string, std::function<void()>> scenarios = {
      {"stopped", stopped_rank},
      {"stopped-in-backward", stopped_rank_in_backward},
      {"two-groups", two_groups},
      {"alone", rank_that_goes_on_alone},
      {"funneled", [] { call_from_other_thread(MPI_THREAD_FUNNELED); }},
      {"serialized", [] { call_from_other_thread(MPI_THREAD_SERIALIZED); }},
      {"two-threads", two_threads_at_once}};
  scenarios.at(arguments[1])();
}
