#pragma once

#include <cstdint>

namespace tenon {

/// Sets how many threads operators use, the caller included. No result depends on it.
/// The default is TENON_NUM_THREADS, or else the number of CPUs that the process may use.
void set_num_threads(int count);
int get_num_threads();

/// Makes CPU kernels, on every thread, treat denormal numbers as zero; many CPUs are slow on them. Code
/// outside the kernels is not affected. Returns whether this kind of CPU can. Off by default.
bool set_flush_denormal(bool on);

namespace detail {

/// From now on this thread runs its loops alone, and leaves the pool to the thread that trains.
void keep_thread_out_of_pool();

void run_tasks(int64_t count, void (*task)(const void* context, int64_t index), const void* context);

/// Calls `body(i)` for each i in [0, count), on the pool's threads.
template <class Body>
void parallel_tasks(int64_t count, const Body& body) {
  run_tasks(count, [](const void* context, int64_t i) { (*static_cast<const Body*>(context))(i); }, &body);
}

}  // namespace detail

/// Calls `body(first, last)` for consecutive pieces of [begin, end), each `grain` long but the last.
/// The pieces are the same at any thread count, and all run in the caller's floating-point mode. A body works
/// on raw pointers and calls no operator.
/// If bodies throw, the exception of the earliest piece reaches the caller.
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
