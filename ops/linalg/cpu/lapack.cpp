#include "lapack.h"

#include <dlfcn.h>

#include <mutex>

#include "tenon/parallel.h"

namespace tenon::cpu::lapack {
namespace {

void* library() {
  static void* const handle = [] {
    void* loaded = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
    TENON_CHECK(loaded,
                "linear algebra needs OpenBLAS, which is the package libopenblas0 on Debian and Ubuntu: {}",
                dlerror());
    return loaded;
  }();
  return handle;
}

template <class Function>
Function* find(const char* name) {
  return reinterpret_cast<Function*>(function_named(name));
}

// OpenBLAS's number of threads is one setting for the whole process. It is 1 while any of these lives.
class SingleThreaded {
 public:
  SingleThreaded() {
    const std::lock_guard lock(mutex_);
    static auto* const get = find<int()>("openblas_get_num_threads");
    if (users_++ > 0) return;
    programs_count_ = get();
    if (programs_count_ != 1) set(1);
  }
  SingleThreaded(const SingleThreaded&) = delete;
  SingleThreaded& operator=(const SingleThreaded&) = delete;
  ~SingleThreaded() {
    const std::lock_guard lock(mutex_);
    if (--users_ == 0 && programs_count_ != 1) set(programs_count_);
  }

 private:
  static void set(int count) {
    static auto* const function = find<void(int)>("openblas_set_num_threads");
    function(count);
  }

  static inline std::mutex mutex_;
  static inline int users_ = 0;
  static inline int programs_count_ = 1;
};

// Only the variant on pthreads can be called from several threads with one setting. The serial one shares
// its buffers without a lock, and the one on OpenMP has a setting for each thread.
bool is_reentrant() {
  constexpr int kOnPthreads = 1;
  static const bool is = find<int()>("openblas_get_parallel")() == kOnPthreads;
  return is;
}

}  // namespace

void* function_named(const std::string& name) {
  void* address = dlsym(library(), name.c_str());
  TENON_CHECK(address, "this OpenBLAS lacks {}; it must be built with LAPACK", name);
  return address;
}

void with_single_threaded_library(const std::function<void()>& work) {
  static std::mutex one_caller;
  std::unique_lock lock(one_caller, std::defer_lock);
  if (!is_reentrant()) lock.lock();
  const SingleThreaded single_threaded;
  work();
}

void in_parallel(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& work) {
  if (is_reentrant()) return parallel_for(0, count, grain, work);
  for (int64_t first = 0; first < count; first += grain) work(first, std::min(first + grain, count));
}

}  // namespace tenon::cpu::lapack
