// The allocator and the thread pool.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <climits>
#include <thread>

#include "checks.h"
#include "core/src/cpu/denormals.h"
#include "core/src/cpu/usable_cpus.h"
#include "core/src/device/caching_allocator.h"

namespace tenon::test {

TEST_SUITE_BEGIN("core");

TEST_CASE("freed blocks are reused for nearby sizes, and can be released") {
  const void* address = empty({10'000}).data_ptr();
  CHECK(empty({10'100}).data_ptr() == address);
  CHECK(reinterpret_cast<uintptr_t>(address) % 64 == 0);
  CHECK(memory_stats().cached_bytes >= 40'000);
  empty_cache();
  CHECK(memory_stats().cached_bytes == 0);
}

TEST_CASE("the cache is bounded when sizes drift, and is given up when memory runs out") {
  // Blocks are tokens, so that the test can pretend to have gigabytes.
  static int64_t available = 0;
  available = int64_t{1} << 30;
  const auto acquire = [](int64_t size) -> void* {
    if (size > available) return nullptr;
    available -= size;
    return new int64_t(size);
  };
  const auto release = [](void* block) {
    available += *static_cast<int64_t*>(block);
    delete static_cast<int64_t*>(block);
  };
  detail::CachingAllocator allocator(acquire, release);
  for (int64_t size = 1; size < 200'000'000; size += size / 20 + 1) {
    void* block = allocator.allocate(size);
    const MemoryStats stats = allocator.stats();
    REQUIRE(stats.live_bytes >= size);
    REQUIRE(stats.live_bytes <= size + size / 8 + 64);
    REQUIRE(stats.cached_bytes <= std::max(stats.peak_bytes, int64_t{64} << 20));
    allocator.deallocate(block, size);
  }
  allocator.deallocate(allocator.allocate(1'000'000'000), 1'000'000'000);
  CHECK_ERROR(allocator.allocate(2'000'000'000), "out of memory", "2000000000 bytes");
  CHECK(available == int64_t{1} << 30);
}

TEST_CASE("parallel_for covers its range once, in the same pieces at any thread count") {
  for (const int threads : {1, 2, 7}) {
    const ThreadCount count(threads);
    for (int round = 0; round < 200; ++round) {
      std::vector<int64_t> ends(103);
      parallel_for(3, 103, 7, [&](int64_t begin, int64_t end) { ends[begin] += end; });
      for (int64_t i = 0; i < 103; ++i) REQUIRE(ends[i] == (i % 7 == 3 ? std::min<int64_t>(i + 7, 103) : 0));
    }
  }
  CHECK_ERROR(set_num_threads(0), "set_num_threads:", "got 0");
}

TEST_CASE("the pool's workers do take part, also after they have slept") {
  const ThreadCount count(3);
  for (int round = 0; round < 2; ++round) {
    // No piece ends until all three have begun.
    std::atomic<int> begun = 0;
    std::vector<std::thread::id> ids(3);
    parallel_for(0, 3, 1, [&](int64_t i, int64_t /*end*/) {
      ids[i] = std::this_thread::get_id();
      for (++begun; begun < 3;) std::this_thread::yield();
    });
    CHECK(ids[0] != ids[1]);
    CHECK(ids[1] != ids[2]);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

TEST_CASE("the earliest exception reaches the caller, and the pool goes on") {
  const ThreadCount count(4);
  const auto fail_from = [](int64_t first) {
    parallel_for(0, 100, 1,
                 [=](int64_t i, int64_t /*end*/) { TENON_CHECK(i < first, "piece {} failed", i); });
  };
  for (int round = 0; round < 50; ++round) CHECK_ERROR(fail_from(20), "piece 20 failed");
  CHECK_NOTHROW(fail_from(100));
}

TEST_CASE("loops may nest, and run from several threads at once") {
  const ThreadCount count(3);
  std::atomic<int64_t> total = 0;
  const auto work = [&] {
    for (int round = 0; round < 100; ++round) {
      parallel_for(0, 10, 1, [&](int64_t, int64_t) {
        parallel_for(0, 10, 3, [&](int64_t begin, int64_t end) { total += end - begin; });
      });
    }
  };
  std::thread other(work);
  work();
  other.join();
  CHECK(total == 20'000);
}

TEST_CASE("set_flush_denormal reaches every thread of a kernel, and no other code") {
  const auto halves_to_zero = [] {
    const volatile float smallest_normal = 0x1p-126F;
    return smallest_normal / 2 == 0;
  };
  for (const int threads : {1, 3}) {
    const ThreadCount count(threads);
    for (const bool on : {true, false}) {
      REQUIRE(set_flush_denormal(on));
      std::atomic<int> begun = 0;
      std::atomic<int> flushing = 0;
      parallel_for(0, threads, 1, [&](int64_t /*begin*/, int64_t /*end*/) {
        for (++begun; begun < threads;) std::this_thread::yield();
        flushing += halves_to_zero();
      });
      CHECK(flushing == (on ? threads : 0));
      for (const int64_t size : {3, 300'000})
        CHECK_SAME(full({size}, 0x1p-126) * 0.5, full({size}, on ? 0 : 0x1p-127));
      CHECK_SAME(full({19}, 0x1p-20, kFloat16) + 0, full({19}, 0x1p-20));  // normal as a float32
      CHECK_ERROR(parallel_for(0, 9, 1, [](int64_t, int64_t) { TENON_FAIL("stop"); }), "stop");
      CHECK(!halves_to_zero());
    }
  }
}

TEST_CASE("every thread of a loop takes the caller's floating-point mode, and loses it with the caller") {
  const ThreadCount count(3);
  const auto outcomes = [] {
    std::atomic<int> begun = 0;
    std::vector<std::pair<bool, bool>> rounds_up_and_flushes(3);
    parallel_for(0, 3, 1, [&](int64_t i, int64_t /*end*/) {
      for (++begun; begun < 3;) std::this_thread::yield();
      const volatile float tiny = 0x1p-126F;
      rounds_up_and_flushes[i] = {1 + tiny > 1, tiny / 2 == 0};
    });
    return rounds_up_and_flushes;
  };
  const auto everywhere = [](bool rounds_up, bool flushes) {
    return std::vector(3, std::pair(rounds_up, flushes));
  };
  CHECK(outcomes() == everywhere(false, false));
  std::fesetround(FE_UPWARD);
  CHECK(outcomes() == everywhere(true, false));
  std::fesetround(FE_TONEAREST);
  {
    // This leaves the flags set on this thread alone, as a host program would.
    set_flush_denormal(true);
    const detail::DenormalScope flushing;
    set_flush_denormal(false);
    CHECK(outcomes() == everywhere(false, true));
  }
  CHECK(outcomes() == everywhere(false, false));
}

TEST_CASE("float64 products from several threads at once give the bits of one alone") {
  const ThreadCount count(3);
  const Tensor a = randn({300, 40}, kFloat64);
  const Tensor alone = a.mm(a.t());
  std::atomic<int> differing = 0;
  const auto multiply = [&] {
    for (int round = 0; round < 10; ++round) differing += !a.mm(a.t()).equal(alone);
  };
  std::thread other(multiply);
  multiply();
  other.join();
  CHECK(differing == 0);
}

TEST_CASE("a forked child computes without its parent's workers") {
  const ThreadCount count(3);
  const auto sum = [] { return ones({200'000}).sum().item<double>(); };
  REQUIRE(sum() == 200'000);
  const pid_t child = fork();
  if (child == 0) _exit(sum() == 200'000 ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE("the tightest cgroup quota on the way to the root counts") {
  const TempFolder mount;
  std::filesystem::create_directories(mount / "outer/inner");
  write_file(mount / "outer/inner/cpu.max", "max 100000\n");
  CHECK(detail::cgroup_cpu_limit(mount.path(), "/outer/inner") == INT_MAX);
  write_file(mount / "outer/cpu.max", "250000 100000\n");
  CHECK(detail::cgroup_cpu_limit(mount.path(), "/outer/inner") == 3);
  write_file(mount / "cpu.cfs_quota_us", "200000\n");
  write_file(mount / "cpu.cfs_period_us", "100000\n");
  CHECK(detail::cgroup_cpu_limit(mount.path(), "/outer/inner") == 2);
}

TEST_CASE("a quota is found wherever its cgroup is mounted, and in whichever order controllers are listed") {
  const TempFolder folder;
  for (const auto& [place, quota] : {std::pair("v1 cpu/job", "300000"), {"cpuset/job", "100000"}}) {
    std::filesystem::create_directories(folder / place);
    write_file(folder / place + "/cpu.cfs_quota_us", quota);
    write_file(folder / place + "/cpu.cfs_period_us", "100000");
  }
  std::filesystem::create_directory(folder / "v2");
  write_file(folder / "v2/cpu.max", "200000 100000\n");
  write_file(folder / "mountinfo", "30 20 0:1 / " + folder / "cpuset" + " rw - cgroup cgroup rw,cpuset\n" +
                                       "31 20 0:2 /box " + folder / "v1\\040cpu" +
                                       " rw shared:9 - cgroup cgroup rw,cpuacct,cpu\n" + "32 20 0:3 / " +
                                       folder / "v2" + " rw - cgroup2 cgroup2 rw\n");
  const auto limit_of = [&](const std::string& groups) {
    write_file(folder / "cgroup", groups);
    return detail::process_cpu_limit(folder.path());
  };
  CHECK(limit_of("3:cpuset:/job\n2:cpuacct,cpu:/box/job\n") == 3);
  CHECK(limit_of("2:cpu,cpuacct:/box/job\n0::/\n") == 2);
  CHECK(limit_of("3:cpuset:/job\n2:cpuacct,cpu:/job\n") == INT_MAX);
}

TEST_SUITE_END();

}  // namespace tenon::test
