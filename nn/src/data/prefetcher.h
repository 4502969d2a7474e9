#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace tenon::detail {

/// Has threads call `make` for the numbers from `first` to before `end`, a few ahead of the one that is
/// taken.
class Prefetcher {
 public:
  using Result = std::shared_ptr<const void>;

  Prefetcher(std::function<Result(int64_t)> make, int64_t first, int64_t end, int64_t workers, int64_t ahead);
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  /// Waits for the calls that have begun.
  ~Prefetcher() { stop(); }

  /// Returns or throws what `make(number)` did. If no worker was to make it, the caller does.
  Result take(int64_t number);

 private:
  void work();
  void stop();

  std::function<Result(int64_t)> make_;
  int64_t end_;
  int64_t ahead_;
  std::mutex mutex_;
  std::condition_variable changed_;
  int64_t next_to_take_;
  int64_t next_to_begin_;
  bool stopping_ = false;
  std::map<int64_t, std::future<Result>> begun_;
  std::vector<std::thread> workers_;
};

}  // namespace tenon::detail
