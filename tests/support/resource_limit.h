#pragma once

#include <sys/resource.h>

#include <csignal>

namespace tenon::test {

/// Lowers one of the process's limits for a scope. A limit on the size of files stands in for a full disk.
class ResourceLimit {
 public:
  ResourceLimit(int resource, rlim_t most) : resource_(resource) {
    getrlimit(resource, &previous_);
    const rlimit tight{most, previous_.rlim_max};
    setrlimit(resource, &tight);
  }
  ResourceLimit(const ResourceLimit&) = delete;
  ResourceLimit& operator=(const ResourceLimit&) = delete;
  ~ResourceLimit() {
    setrlimit(resource_, &previous_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  int resource_;
  rlimit previous_{};
  // The signal would end the process, where a full disk only fails the write.
  void (*handler_)(int) = std::signal(SIGXFSZ, SIG_IGN);
};

}  // namespace tenon::test
