#include "openblas.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

// OpenBLAS exports these without declaring them, and its OpenMP build brings in the last two.
extern "C" {
extern int blas_cpu_number;
void* blas_memory_alloc(int position);
void blas_memory_free(void* buffer);
int blas_thread_shutdown_();
int omp_get_max_threads();
void omp_set_num_threads(int count);
}

namespace tenon::cpu {
namespace {

constexpr const char* kFile = "libopenblas.so.0";

constexpr int64_t kMiB = int64_t{1} << 20;
constexpr int64_t kBufferBytes = 129 * kMiB;  // one for each call in progress, and for each of its threads
constexpr int64_t kCodeBytes = 64 * kMiB;
constexpr int64_t kMostBuffers = 64;  // its table of buffers has a fixed size

// In pieces, since the kernel may refuse one large mapping where it grants several small ones.
bool has_room_for(int64_t buffers, int64_t more_bytes = 0) {
  std::vector<std::pair<void*, int64_t>> mapped;
  mapped.reserve(buffers);
  while (std::ssize(mapped) < buffers) {
    const int64_t size = kBufferBytes + (mapped.empty() ? more_bytes : 0);
    void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED) break;
    mapped.emplace_back(address, size);
  }
  for (const auto& [address, size] : mapped) munmap(address, size);
  return std::ssize(mapped) == buffers;
}

// The most threads that any build of OpenBLAS prepares for as it is loaded. Each gets a buffer.
int64_t threads_at_loading() {
  const auto is_one = [](const char* variable, bool if_unset) {
    const char* value = std::getenv(variable);
    return value == nullptr ? if_unset : std::string_view(value) == "1";
  };
  const bool alone = is_one("OMP_NUM_THREADS", false) && is_one("OPENBLAS_NUM_THREADS", true) &&
                     is_one("GOTO_NUM_THREADS", true);
  return alone ? 1 : sysconf(_SC_NPROCESSORS_CONF);
}

// For its code, its threads and one call.
bool has_room_to_load() {
  pthread_attr_t defaults;
  size_t stack_bytes = 0;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &stack_bytes);
  pthread_attr_destroy(&defaults);
  const int64_t threads = threads_at_loading();
  return has_room_for(threads + 1, kCodeBytes + (threads - 1) * static_cast<int64_t>(stack_bytes));
}

struct Turns {
  std::mutex mutex;  // guards all of `state`
  std::condition_variable changed;
  int64_t in_progress = 0;
  bool adding_buffers = false;
};

// Nothing here has a destructor, since other threads may still compute while the process exits.
struct State {
  const detail::SharedLibrary* library = nullptr;
  int variant = OPENBLAS_SEQUENTIAL;
  int64_t buffers = 0;  // it has mapped at least so many, and keeps them
  int64_t threads_in_sessions = 0;
  int hosts_threads = 0;  // while a session holds the count at 1
  bool exiting = false;
};
constinit State state;

// The pthread build has one count for the process. openblas_set_num_threads would also start its threads.
int& thread_count() { return *TENON_LOADED(openblas, blas_cpu_number); }

void restore_thread_count() {
  // Any other count is one that the host has set in the meantime.
  if (state.variant == OPENBLAS_THREAD && thread_count() == 1) thread_count() = state.hosts_threads;
}

Turns& turns() {
  static Turns* instance = [] {
    // A forked child has none of the threads whose turns and sessions were open.
    pthread_atfork([] { turns().mutex.lock(); }, [] { turns().mutex.unlock(); },
                   [] {
                     if (turns().in_progress > 0) state.buffers = 0;
                     if (std::exchange(state.threads_in_sessions, 0) > 0) restore_thread_count();
                     new (&turns()) Turns;
                   });
    return new Turns;
  }();
  return *instance;
}

// Handlers of atexit run before the destructors of libraries.
void finish_before_exit() {
  std::unique_lock lock(turns().mutex);
  state.exiting = true;
  turns().changed.notify_all();
  turns().changed.wait(lock, [] { return turns().in_progress == 0; });
}

// False if there is no room.
bool load() {
  const bool loaded_by_host = dlopen(kFile, RTLD_NOW | RTLD_NOLOAD) != nullptr;
  if (!loaded_by_host && !has_room_to_load()) return false;
  state.library = new detail::SharedLibrary("OpenBLAS", {kFile, TENON_OPENBLAS_AT_BUILD},
                                            "on Debian and Ubuntu, install libopenblas0");
  state.variant = TENON_LOADED(openblas, openblas_get_parallel)();
  // Its new threads would map their buffers later, when the room may be gone. It starts them again if the
  // host needs them, as it does after a fork.
  if (!loaded_by_host && state.variant == OPENBLAS_THREAD) TENON_LOADED(openblas, blas_thread_shutdown_)();
  std::atexit(finish_before_exit);
  return true;
}

// Holding several buffers at once makes OpenBLAS map those that it lacks. No turn may be in progress.
void add_buffers(int64_t wanted) {
  std::vector<void*> held;
  held.reserve(wanted);
  while (std::ssize(held) < wanted && (std::ssize(held) < state.buffers || has_room_for(1))) {
    held.push_back(TENON_LOADED(openblas, blas_memory_alloc)(0));
  }
  for (void* buffer : held) TENON_LOADED(openblas, blas_memory_free)(buffer);
  state.buffers = std::ssize(held);
}

}  // namespace

const detail::SharedLibrary& openblas() { return *state.library; }

BlasSession::BlasSession(int64_t threads) {
  std::unique_lock lock(turns().mutex);
  turns().changed.wait(lock, [] { return !turns().adding_buffers; });
  if (state.exiting || (state.library == nullptr && !load())) return;
  // The serial build gives wrong products when two threads call it at once.
  const int64_t wanted =
      state.variant == OPENBLAS_SEQUENTIAL ? 1 : std::min(state.threads_in_sessions + threads, kMostBuffers);
  if (state.buffers < wanted && has_room_for(1)) {
    turns().adding_buffers = true;
    turns().changed.wait(lock, [] { return turns().in_progress == 0; });
    turns().adding_buffers = false;
    turns().changed.notify_all();
    if (!state.exiting) add_buffers(wanted);
  }
  if (state.buffers == 0) return;
  if (state.threads_in_sessions == 0 && state.variant == OPENBLAS_THREAD)
    state.hosts_threads = std::exchange(thread_count(), 1);
  state.threads_in_sessions += threads;
  threads_ = threads;
}

BlasSession::~BlasSession() {
  if (!is_open()) return;
  const std::lock_guard lock(turns().mutex);
  state.threads_in_sessions -= threads_;
  if (state.threads_in_sessions == 0) restore_thread_count();
}

BlasTurn::BlasTurn(const BlasSession& session) {
  if (!session.is_open()) return;
  std::unique_lock lock(turns().mutex);
  turns().changed.wait(
      lock, [] { return state.exiting || (!turns().adding_buffers && turns().in_progress < state.buffers); });
  if (state.exiting) return;
  // The host may have set another count since the session began.
  if (state.variant == OPENBLAS_THREAD && thread_count() != 1)
    state.hosts_threads = std::exchange(thread_count(), 1);
  // The OpenMP build follows the calling thread's own setting.
  if (state.variant == OPENBLAS_OPENMP) {
    hosts_openmp_threads_ = TENON_LOADED(openblas, omp_get_max_threads)();
    TENON_LOADED(openblas, omp_set_num_threads)(1);
  }
  ++turns().in_progress;
  granted_ = true;
}

BlasTurn::~BlasTurn() {
  if (!granted_) return;
  const std::lock_guard lock(turns().mutex);
  if (state.variant == OPENBLAS_OPENMP) TENON_LOADED(openblas, omp_set_num_threads)(hosts_openmp_threads_);
  --turns().in_progress;
  turns().changed.notify_all();
}

bool openblas_runs_side_by_side() { return state.variant != OPENBLAS_SEQUENTIAL; }

}  // namespace tenon::cpu
