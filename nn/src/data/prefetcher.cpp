#include "prefetcher.h"

#include "tenon/error.h"
#include "tenon/parallel.h"

namespace tenon::detail {

Prefetcher::Prefetcher(std::function<Result(int64_t)> make, int64_t first, int64_t end, int64_t workers,
                       int64_t ahead)
    : make_(std::move(make)), end_(end), ahead_(ahead), next_to_take_(first), next_to_begin_(first) {
  try {
    while (std::ssize(workers_) < std::min(workers, end - first)) workers_.emplace_back([this] { work(); });
  } catch (const std::system_error& error) {
    stop();
    TENON_FAIL("Loader: cannot start {} workers: {}", workers, error.what());
  }
}

Prefetcher::Result Prefetcher::take(int64_t number) {
  std::unique_lock lock(mutex_);
  if (workers_.empty() || number != next_to_take_) {
    lock.unlock();
    return make_(number);
  }
  changed_.wait(lock, [&] { return begun_.contains(number); });
  std::future<Result> result = std::move(begun_.extract(number).mapped());
  ++next_to_take_;
  changed_.notify_all();
  lock.unlock();
  return result.get();
}

void Prefetcher::work() {
  keep_thread_out_of_pool();
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return stopping_ || next_to_begin_ - next_to_take_ < ahead_; });
    if (stopping_ || next_to_begin_ == end_) return;
    const int64_t number = next_to_begin_++;
    std::packaged_task<Result(int64_t)> task(std::ref(make_));
    begun_[number] = task.get_future();
    changed_.notify_all();
    lock.unlock();
    task(number);
  }
}

void Prefetcher::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

}  // namespace tenon::detail
