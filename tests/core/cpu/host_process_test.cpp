// Tenon as a guest in a process. Each case changes or ends its process, so CTest runs each in a new one.

#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <thread>

#include "checks.h"

namespace tenon::test {
namespace {

bool multiplies_right() {
  const Tensor a = arange(300, kFloat64).expand({300, 300}).contiguous();
  return a.mm(a).equal(a * (299 * 150));
}

void leave_address_space(rlim_t mib) {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  limit.rlim_cur = pages * sysconf(_SC_PAGESIZE) + (mib << 20);
  REQUIRE(setrlimit(RLIMIT_AS, &limit) == 0);
}

// Highway and Tenon's pool take their memory now.
void start_threads(int count) {
  set_num_threads(count);
  REQUIRE(ones({1 << 18}).sum().item<int64_t>() == 1 << 18);
}

}  // namespace

TEST_CASE("little_address_space") {
  start_threads(6);
  leave_address_space(48);
  for (int round = 0; round < 10; ++round) CHECK(multiplies_right());
  CHECK(ones({1025, 1025}).mm(ones({1025, 1025})).min().item<int64_t>() == 1025);
}

// The C library flushes its streams last of all, so this one's flush runs after every library's destructor.
TEST_CASE("exit_while_computing") {
  static std::atomic<int> rounds = 0;
  std::thread([] {
    for (nn::Linear layer(64, 64);; ++rounds) {
      if (!multiplies_right()) _exit(2);
      dropout(layer(randn({512, 64})), 0.5, true).sum().backward();
    }
  }).detach();
  while (rounds < 2) std::this_thread::yield();
  cookie_io_functions_t functions{};
  functions.write = [](void*, const char*, size_t size) {
    for (const int seen = rounds; rounds < seen + 3;) std::this_thread::yield();
    return static_cast<ssize_t>(size);
  };
  CHECK(std::fputs("last", fopencookie(nullptr, "w", functions)) >= 0);
}

}  // namespace tenon::test
