#include "exclusive_use.h"

#include <cuda_runtime_api.h>

#include <chrono>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "tenon/error.h"

namespace tenon::cuda {
namespace {

constexpr std::chrono::seconds kPatience(60);

struct Users {
  std::shared_timed_mutex use;
  std::mutex freeing;
  bool defers = false;
  std::vector<void*> deferred;
};

Users& users() {
  static auto* const instance = new Users;
  return *instance;
}

constinit thread_local int depth = 0;
constinit thread_local int only_index = -1;

}  // namespace

ExclusiveUse::ExclusiveUse(int index) {
  TENON_CHECK(depth == 0, "a CUDA graph capture cannot begin inside a kernel or inside another capture");
  users().use.lock();
  depth = 1;
  only_index = index;
  const std::lock_guard lock(users().freeing);
  users().defers = true;
}

ExclusiveUse::~ExclusiveUse() {
  {
    const std::lock_guard lock(users().freeing);
    users().defers = false;
    for (void* block : users().deferred) cudaFree(block);
    users().deferred.clear();
  }
  only_index = -1;
  depth = 0;
  users().use.unlock();
}

void begin_use(int index) {
  TENON_CHECK(only_index < 0 || index == only_index,
              "cannot be captured in a graph: the step uses cuda:{}, but the graph is on cuda:{}", index,
              only_index);
  TENON_CHECK(
      depth > 0 || users().use.try_lock_shared() || users().use.try_lock_shared_for(kPatience),
      "another thread has been capturing a graph for {} s; a captured step must not wait for a thread "
      "that uses a GPU",
      kPatience.count());
  ++depth;
}

void end_use() {
  if (--depth == 0) users().use.unlock_shared();
}

void release_block(void* block) noexcept {
  const std::lock_guard lock(users().freeing);
  users().defers ? users().deferred.push_back(block) : static_cast<void>(cudaFree(block));
}

}  // namespace tenon::cuda
