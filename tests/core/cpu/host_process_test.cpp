// Tenon as a guest in a process. Each case changes or ends its process, so CTest runs each in a new one.

#include <dlfcn.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <thread>

#include "checks.h"

namespace tenon::test {
namespace {

constexpr const char* kOpenBlas = "libopenblas.so.0";

bool multiplies_right() {
  const Tensor a = arange(300, kFloat64).expand({300, 300}).contiguous();
  return a.mm(a).equal(a * (299 * 150));
}

template <class Function>
Function* function_of(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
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

TEST_CASE("late_loading") {
  CHECK(ones({64, 64}).mm(ones({64, 64})).sum().item<int64_t>() == 64 * 64 * 64);
  CHECK(dlopen(kOpenBlas, RTLD_NOW | RTLD_NOLOAD) == nullptr);
  CHECK(multiplies_right());
  void* blas = dlopen(kOpenBlas, RTLD_NOW | RTLD_NOLOAD);
  REQUIRE(blas != nullptr);

  // The host finds it in working order, with threads.
  function_of<void(int)>(blas, "openblas_set_num_threads")(2);
  const Tensor a = ones({256, 256}, kFloat64);
  const Tensor c = empty_like(a);
  using Gemm = void(int, int, int, int, int, int, double, void*, int, void*, int, double, void*, int);
  constexpr int kRowMajor = 101;
  constexpr int kNoTranspose = 111;
  function_of<Gemm>(blas, "cblas_dgemm")(kRowMajor, kNoTranspose, kNoTranspose, 256, 256, 256, 1,
                                         a.data_ptr(), 256, a.data_ptr(), 256, 0, c.data_ptr(), 256);
  CHECK_SAME(c, a * 256);
}

TEST_CASE("thread_counts") {
  void* blas = dlopen(kOpenBlas, RTLD_NOW);
  REQUIRE(blas != nullptr);
  const auto counts = [blas] {
    auto* openmp_count = function_of<int()>(blas, "omp_get_max_threads");
    return std::pair(function_of<int()>(blas, "openblas_get_num_threads")(),
                     openmp_count ? openmp_count() : 0);
  };
  const Tensor a = randn({300, 700}, kFloat64);
  const Tensor first = a.mm(a.t());
  function_of<void(int)>(blas, "openblas_set_num_threads")(3);
  const auto before = counts();

  std::atomic<int> differing = 0;
  const auto multiply = [&] {
    for (int round = 0; round < 10; ++round) differing += !a.mm(a.t()).equal(first);
  };
  {
    const std::jthread others[] = {std::jthread(multiply), std::jthread(multiply), std::jthread(multiply)};
    multiply();
  }
  CHECK(differing == 0);
  CHECK(counts() == before);
}

TEST_CASE("no_room_for_openblas") {
  start_threads(1);
  leave_address_space(48);
  CHECK(multiplies_right());
  CHECK(ones({1025, 1025}).mm(ones({1025, 1025})).min().item<int64_t>() == 1025);
}

TEST_CASE("room_for_few_buffers") {
  for (const char* name : {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS"})
    setenv(name, "1", 1);
  start_threads(4);
  leave_address_space(350);
  for (int round = 0; round < 10; ++round) CHECK(multiplies_right());
  CHECK(dlopen(kOpenBlas, RTLD_NOW | RTLD_NOLOAD) != nullptr);
}

TEST_CASE("room_gone_after_loading") {
  start_threads(1);
  CHECK(multiplies_right());
  start_threads(6);
  leave_address_space(48);
  for (int round = 0; round < 10; ++round) CHECK(multiplies_right());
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
