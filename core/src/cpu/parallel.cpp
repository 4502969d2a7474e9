// The process's one thread pool.
//
// A job's tasks are dealt into one contiguous share a thread, so that successive kernels give a thread the
// same part of a tensor, which is still in its cache. A thread that finishes its share takes tasks from the
// others. The caller works too, and waits only for workers that joined the job: one that the system has
// descheduled, or that is still waking, delays nobody.

#include "tenon/parallel.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <charconv>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "core/src/profiler/profile_log.h"
#include "denormals.h"
#include "tenon/error.h"
#include "usable_cpus.h"

namespace tenon {
namespace {

constexpr int kMaxThreads = 1024;
constexpr auto kSpinTime = std::chrono::microseconds(200);

using Task = void (*)(const void* context, int64_t index);

// Spins on the CPU at first, then lets other threads have it: the one awaited may need this very core.
void relax(int spins) {
  if (spins > 256) return std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

class Pool {
 public:
  explicit Pool(int threads) : shares_(threads) {
    try {
      for (int id = 1; id < threads; ++id) workers_.emplace_back([this, id] { serve(id); });
    } catch (const std::system_error& error) {
      stop();
      TENON_FAIL("cannot start {} threads: {}", threads, error.what());
    }
  }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { stop(); }

  int threads() const { return static_cast<int>(shares_.size()); }

  void run(int64_t count, Task task, const void* context) {
    task_ = task;
    context_ = context;
    fegetmode(&callers_mode_);
    failed_task_ = INT64_MAX;
    for (int id = 0; id < threads(); ++id) {
      shares_[id].next.store(count * id / threads(), std::memory_order_relaxed);
      shares_[id].end = count * (id + 1) / threads();
    }
    state_ += kNextJob + kOpen;
    if (sleepers_ > 0) wake_workers();
    work(0);
    state_ -= kOpen;
    for (int spins = 0; (state_ & kJoinedMask) != 0; ++spins) relax(spins);
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  // `state_` holds the job's number, whether it may be joined, and how many workers are inside it.
  static constexpr uint64_t kJoinedMask = 0xFFFF;
  static constexpr uint64_t kOpen = uint64_t{1} << 16;
  static constexpr uint64_t kNextJob = uint64_t{1} << 17;

  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  void work(int id) noexcept {
    const detail::DenormalScope denormals;
    for (int i = 0; i < threads(); ++i) {
      Share& share = shares_[(id + i) % threads()];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
        if (index < share.end && index < failed_task_.load(std::memory_order_relaxed)) run_task(index);
      }
    }
  }

  // The earliest failure wins, so that the message is the same at any thread count.
  void run_task(int64_t index) noexcept {
    try {
      task_(context_, index);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (index < failed_task_) {
        failed_task_ = index;
        failure_ = std::current_exception();
      }
    }
  }

  void serve(int id) {
    for (uint64_t job = 0; await_job_after(job);) {
      uint64_t state = state_;
      while ((state & kOpen) != 0 && !state_.compare_exchange_weak(state, state + 1)) {
      }
      job = state / kNextJob;
      if ((state & kOpen) != 0) {
        fesetmode(&callers_mode_);
        work(id);
        --state_;
      }
    }
  }

  // False when the pool is stopping.
  bool await_job_after(uint64_t job) {
    const auto ready = [&] { return state_ / kNextJob != job || stopping_; };
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    for (int spins = 0; !ready(); ++spins) {
      relax(spins);
      if (spins % 32 == 31 && std::chrono::steady_clock::now() > deadline) {
        std::unique_lock lock(mutex_);
        ++sleepers_;
        wake_.wait(lock, ready);
        --sleepers_;
      }
    }
    return !stopping_;
  }

  void wake_workers() {
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }

  void stop() {
    stopping_ = true;
    wake_workers();
    for (std::thread& worker : workers_) worker.join();
  }

  alignas(64) std::atomic<uint64_t> state_ = 0;
  Task task_ = nullptr;
  const void* context_ = nullptr;
  // Each thread has its own rounding mode and flush-to-zero flags, and a task must not depend on who runs it.
  femode_t callers_mode_ = {};
  alignas(64) std::atomic<int64_t> failed_task_ = INT64_MAX;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  std::exception_ptr failure_;
  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  std::mutex mutex_;
  std::condition_variable wake_;
};

std::atomic<int> thread_count = 0;  // 0 until first asked for
std::atomic<bool> count_was_set = false;
std::atomic<int> processes_on_cpus = 1;
// One job at a time. A nested loop, or another thread's, finds the pool busy and runs on its caller.
std::atomic<bool> pool_busy = false;
Pool* pool = nullptr;  // owned by whoever set pool_busy; left running at exit
constinit thread_local bool keeps_out_of_pool = false;

int default_thread_count() {
  const char* variable = std::getenv("TENON_NUM_THREADS");
  if (variable == nullptr || *variable == '\0')
    return std::clamp(detail::usable_cpus() / processes_on_cpus, 1, kMaxThreads);
  const std::string_view text = variable;
  int count = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), count);
  TENON_CHECK(parsed.ptr == text.end() && count >= 1 && count <= kMaxThreads,
              "TENON_NUM_THREADS must be a whole number from 1 to {}, got '{}'", kMaxThreads, text);
  return count;
}

Pool& pool_of_size(int threads) {
  // A forked child has none of the workers, so it abandons their pool and starts its own if it needs one.
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] {
    pool = nullptr;
    pool_busy = false;
  });
  if (pool != nullptr && pool->threads() != threads) delete std::exchange(pool, nullptr);
  if (pool == nullptr) pool = new Pool(threads);
  return *pool;
}

}  // namespace

void set_num_threads(int count) {
  TENON_CHECK(count >= 1 && count <= kMaxThreads, "set_num_threads: the count must be from 1 to {}, got {}",
              kMaxThreads, count);
  count_was_set = true;
  thread_count = count;
}

void detail::share_cpus_among(int processes) {
  processes_on_cpus = processes;
  if (!count_was_set) thread_count = default_thread_count();
}

int get_num_threads() {
  if (int unset = 0; thread_count == unset) {
    thread_count.compare_exchange_strong(unset, default_thread_count());
  }
  return thread_count;
}

void detail::keep_thread_out_of_pool() { keeps_out_of_pool = true; }

void detail::run_tasks(int64_t count, Task task, const void* context) {
  if (active_profile != nullptr) [[unlikely]] {
    return active_profile->run_loop(count, task, context);
  }
  const int threads = count > 1 && !keeps_out_of_pool ? get_num_threads() : 1;
  if (threads == 1 || pool_busy.exchange(true, std::memory_order_acquire)) {
    const DenormalScope denormals;
    for (int64_t i = 0; i < count; ++i) task(context, i);
    return;
  }
  const struct Release {
    ~Release() { pool_busy.store(false, std::memory_order_release); }
  } release;
  pool_of_size(threads).run(count, task, context);
}

}  // namespace tenon
