#pragma once

#include <cstdint>

namespace tenon {

/// Sets how many threads operators use, including the calling thread. Results do not depend on the count. The
/// default is TENON_NUM_THREADS, or else the number of CPUs that the process may use.
void set_num_threads(int count);
int get_num_threads();

/// Makes CPU kernels, on every thread, treat denormal numbers as zero, because many CPUs are slow on them.
/// Code outside the kernels is not affected. Returns whether this CPU supports the mode. Off by default.
bool set_flush_denormal(bool on);

namespace detail {

/// Makes this thread run its parallel loops serially from now on, which leaves the thread pool free
/// for the training thread.
void keep_thread_out_of_pool();

void run_tasks(int64_t count, void (*task)(const void* context, int64_t index), const void* context);

/// Calls `body(i)` for each i in [0, count), on the pool's threads.
template <class Body>
void parallel_tasks(int64_t count, const Body& body) {
  run_tasks(count, [](const void* context, int64_t i) { (*static_cast<const Body*>(context))(i); }, &body);
}

}  // namespace detail

/// Splits [begin, end) into chunks of `grain` indices, of which the last may be shorter, and calls
/// `body(first, last)` for each chunk in parallel. The chunks are the same for any thread count, and all run
/// in the caller's floating-point mode. `body` must work on raw pointers and must not call operators. If
/// several chunks throw, the caller gets the exception of the earliest chunk.
template <class Body>
void parallel_for(int64_t begin, int64_t end, int64_t grain, const Body& body) {
  if (end <= begin) return;
  if (grain < 1) grain = 1;
  detail::parallel_tasks((end - begin - 1) / grain + 1, [&](int64_t piece) {
    const int64_t first = begin + piece * grain;
    body(first, end - first < grain ? end : first + grain);
  });
}

}  // namespace tenon
