// NCCL's failures, on a communicator of one rank.

#include <sys/wait.h>
#include <unistd.h>

#include "checks.h"
#include "core/src/device/collectives.h"
#include "nccl_trouble.h"

namespace tenon {
namespace {

using cuda::emulator::NcclTrouble;
using detail::Collectives;

std::unique_ptr<Collectives> connect() {
  return detail::backend_of(kCUDA).service<detail::ConnectCollectives>()({kCUDA, 0}, /*rank*/ 0, /*size*/ 1,
                                                                         [](const Tensor& /*id*/) {});
}

// Has `act` meet the trouble, after a collective that went well. It returns what was thrown, and what
// happened next. A GPU stays unusable after that, so it runs in a process of its own.
std::string story_of(NcclTrouble trouble, const std::function<void(Collectives&, const Tensor&)>& act) {
  const test::TempFolder folder;
  const pid_t child = fork();
  if (child == 0) {
    const std::unique_ptr<Collectives> nccl = connect();
    const Tensor values = ones({4}, kCUDA);
    nccl->begin_call("the earlier call");
    nccl->all_reduce(values, detail::Combine::Sum);
    cuda::emulator::nccl_trouble = trouble;
    if (trouble == NcclTrouble::StoppedRank) distributed::set_timeout_seconds(0.05);
    nccl->begin_call("the stuck call");
    std::string story;
    const auto attempt = [&](const std::string& name, const std::function<void()>& body) {
      try {
        body();
      } catch (const Error& error) {
        story += name + " threw: " + error.what() + "\n";
      }
    };
    attempt("the act", [&] { act(*nccl, values); });
    if (cuda::emulator::stuck_communicator == nullptr) story += "the stream is free\n";
    attempt("a later read", [&] { values.cpu(); });
    attempt("a later collective", [&] { nccl->broadcast(values, 0); });
    save_bytes(story, folder / "story");
    _exit(0);
  }
  waitpid(child, nullptr, 0);
  return test::read_file(folder / "story");
}

void check_gave_up(const std::string& story, const std::string& cause) {
  INFO(story);
  const std::string first_line = story.substr(0, story.find('\n'));
  CHECK(first_line.starts_with("the act threw"));
  CHECK(first_line.find("NCCL gave up in the stuck call, because " + cause) != std::string::npos);
  for (const char* sequel :
       {"the stream is free", "a later read threw", "a later collective threw: NCCL gave up"})
    CHECK(story.find(sequel) != std::string::npos);
}

}  // namespace

// The emulated NCCL refuses to send the host's memory.
TEST_CASE("an exchange that NCCL refuses leaves no group open") {
  const std::unique_ptr<Collectives> nccl = connect();
  const Tensor sent = arange(4.0F);
  const Tensor received = zeros({4}, kCUDA);
  CHECK_ERROR(nccl->all_to_all({received, {4}}, {sent, {4}}, sizeof(float)), "ncclSend failed");
  nccl->all_to_all({received, {4}}, {sent.cuda(), {4}}, sizeof(float));
  CHECK_SAME(received.cpu(), sent);
}

TEST_CASE("a broken link is an error at the next wait, long before the deadline") {
  const auto reduce_and_wait = [](Collectives& nccl, const Tensor& values) {
    nccl.all_reduce(values, detail::Combine::Sum);
    nccl.begin_call("a later call");
    nccl.broadcast(values, 0);
    cuda::synchronize();
  };
  check_gave_up(story_of(NcclTrouble::BrokenLink, reduce_and_wait), "of an error (network error)");
}

TEST_CASE("a collective that never ends times out, in a read or behind many launches") {
  const auto sum_and_read = [](Collectives& nccl, const Tensor& values) {
    nccl.start_sum(values)->wait();
    values.cpu();
  };
  const auto gather_and_go_on = [](Collectives& nccl, const Tensor& values) {
    nccl.all_gather(values, values);
    for (int i = 0; i < 1000; ++i) values.add_(values);
  };
  check_gave_up(story_of(NcclTrouble::StoppedRank, sum_and_read), "the timeout of 0.05 s passed");
  check_gave_up(story_of(NcclTrouble::StoppedRank, gather_and_go_on), "the timeout of 0.05 s passed");
}

TEST_CASE("sums overlap other work only while a GPU has one communicator") {
  const std::unique_ptr<Collectives> first = connect();
  CHECK(first->sums_may_overlap());
  std::unique_ptr<Collectives> second = connect();
  CHECK(!first->sums_may_overlap());
  second.reset();
  CHECK(first->sums_may_overlap());
}

}  // namespace tenon
