// Threads as fibers. A warp runs until all its lanes wait at a barrier or have ended, and only then the next:
// so a missing barrier shows as a wrong value, in one of the two orders at least.

#include <sanitizer/common_interface_defs.h>

#include <algorithm>
#include <boost/context/detail/fcontext.hpp>
#include <cstdlib>
#include <memory>
#include <vector>

#include "emulated_device.h"
#include "emulator.h"

namespace tenon::cuda::emulator {

bool reversed = std::getenv("TENON_EMULATOR_REVERSED") != nullptr;

namespace {

namespace context = boost::context::detail;

constexpr int kLanes = 32;
constexpr size_t kStackBytes = 1 << 16;
constexpr size_t kDeclaredSharedBytes = 48 << 10;
constexpr size_t kSharedBytes = 99 << 10;  // as on an RTX card, which has the least
constexpr size_t kLineBytes = 16;

bool is_line(const void* first) { return reinterpret_cast<uintptr_t>(first) % kLineBytes == 0; }

enum class State : uint8_t { Ready, Shuffling, AtBarrier, Ended };

struct Stack {
  const void* bottom = nullptr;
  size_t size_bytes = 0;
};

// Goes over to `to`, which runs on `stack`, and returns the context of whoever comes back.
// `stack` is then theirs.
context::fcontext_t switch_to(context::fcontext_t to, [[maybe_unused]] Stack& stack) {
#ifdef __SANITIZE_ADDRESS__
  void* fake_frames = nullptr;
  __sanitizer_start_switch_fiber(&fake_frames, stack.bottom, stack.size_bytes);
#endif
  context::fcontext_t from = context::jump_fcontext(to, nullptr).fctx;
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(fake_frames, &stack.bottom, &stack.size_bytes);
#endif
  return from;
}

// A fiber runs one thread after another, so a kernel without barriers needs only one.
struct Fiber {
  std::unique_ptr<char[]> stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
  context::fcontext_t resume_at = nullptr;
};

struct Copy {
  void* to;
  const void* from;
  int group;
};

struct Thread {
  State state = State::Ready;
  std::unique_ptr<Fiber> fiber = nullptr;
  int barrier_line = 0;
  const void* offered = nullptr;
  size_t offered_bytes = 0;
  std::vector<Copy> copies = {};
  int closed_groups = 0;
};

class Scheduler {
 public:
  void run_block(int count, const std::function<void()>& body) {
    body_ = &body;
    threads_.clear();
    threads_.resize(count);
    shared_.clear();
    broken_rule = nullptr;
    const int warps = (count + kLanes - 1) / kLanes;
    while (threads_[0].state != State::Ended) {
      for (Thread& thread : threads_) thread.state = State::Ready;
      for (int w = 0; w < warps; ++w) {
        const int first = (reversed ? warps - 1 - w : w) * kLanes;
        run_warp(first, std::min(kLanes, count - first));
      }
      for (const Thread& thread : threads_) {
        if (thread.state != threads_[0].state || thread.barrier_line != threads_[0].barrier_line) {
          throw KernelFault("the threads of a block do not all come to the same barrier");
        }
      }
    }
    if (broken_rule) throw KernelFault(broken_rule);
    size_t shared_bytes = 0;
    size_t declared_bytes = 0;
    for (const auto& [site, array] : shared_) {
      shared_bytes += array.size();
      if (site) declared_bytes += array.size();
    }
    if (declared_bytes > kDeclaredSharedBytes)
      throw KernelFault("a block declares more than 48 KiB of shared memory");
    if (shared_bytes > kSharedBytes) throw KernelFault("a block uses more than 99 KiB of shared memory");
  }

  Thread& running() { return threads_[threadIdx.x]; }

  void pause(State state) {
    running().state = state;
    scheduler_ = switch_to(scheduler_, scheduler_stack_);
  }

  // Each array is an allocation of its own, so that AddressSanitizer guards it.
  void* shared_array(const void* site, size_t size_bytes) {
    return shared_.try_emplace(site, size_bytes, '\xFF').first->second.data();
  }

  bool is_shared(const void* first, size_t size_bytes) const {
    const char* byte = static_cast<const char*>(first);
    return std::ranges::any_of(shared_, [&](const auto& array) {
      return byte >= array.second.data() && byte + size_bytes <= array.second.data() + array.second.size();
    });
  }

  alignas(16) char exchanged[kLanes * kMaxExchangeBytes] = {};
  // A fiber cannot throw to the scheduler.
  const char* broken_rule = nullptr;

 private:
  static void fiber_main(context::transfer_t start);

  void run_warp(int first, int lanes) {
    while (true) {
      int shuffling = 0;
      for (int i = 0; i < lanes; ++i)
        shuffling += resume(first + (reversed ? lanes - 1 - i : i)) == State::Shuffling;
      if (shuffling == 0) return;
      if (shuffling != kLanes) throw KernelFault("the lanes of a warp do not all come to a shuffle");
      const size_t size_bytes = threads_[first].offered_bytes;
      for (int i = 0; i < kLanes; ++i) {
        if (threads_[first + i].offered_bytes != size_bytes)
          throw KernelFault("the lanes of a warp come to different shuffles");
        std::memcpy(exchanged + i * size_bytes, threads_[first + i].offered, size_bytes);
      }
    }
  }

  State resume(int index) {
    Thread& thread = threads_[index];
    if (!thread.fiber) {
      if (idle_.empty()) {
        idle_.push_back(std::make_unique<Fiber>());
        idle_.back()->resume_at =
            context::make_fcontext(idle_.back()->stack.get() + kStackBytes, kStackBytes, fiber_main);
      }
      thread.fiber = std::move(idle_.back());
      idle_.pop_back();
    }
    threadIdx = {static_cast<unsigned>(index), 0, 0};
    Stack stack{thread.fiber->stack.get(), kStackBytes};
    thread.fiber->resume_at = switch_to(thread.fiber->resume_at, stack);
    if (thread.state == State::Ended) idle_.push_back(std::move(thread.fiber));
    return thread.state;
  }

  const std::function<void()>* body_ = nullptr;
  std::vector<Thread> threads_;
  std::vector<std::unique_ptr<Fiber>> idle_;
  std::map<const void*, std::vector<char>> shared_;
  context::fcontext_t scheduler_ = nullptr;
  Stack scheduler_stack_;
};

Scheduler& scheduler() {
  static auto* const instance = new Scheduler;
  return *instance;
}

void Scheduler::fiber_main(context::transfer_t start) {
  Scheduler& self = scheduler();
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(nullptr, &self.scheduler_stack_.bottom, &self.scheduler_stack_.size_bytes);
#endif
  self.scheduler_ = start.fctx;
  while (true) {
    (*self.body_)();
    self.pause(State::Ended);
  }
}

}  // namespace

void run_grid(dim3 blocks, int threads, const std::function<void()>& thread) {
  blockDim = {static_cast<unsigned>(threads), 1, 1};
  gridDim = blocks;
  const uint64_t count = uint64_t{blocks.x} * blocks.y;
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t block = reversed ? count - 1 - i : i;
    blockIdx = {static_cast<unsigned>(block % blocks.x), static_cast<unsigned>(block / blocks.x), 0};
    scheduler().run_block(threads, thread);
  }
}

void barrier(int line) {
  scheduler().running().barrier_line = line;
  scheduler().pause(State::AtBarrier);
}

const void* exchange(const void* mine, size_t size_bytes) {
  Thread& thread = scheduler().running();
  thread.offered = mine;
  thread.offered_bytes = size_bytes;
  scheduler().pause(State::Shuffling);
  return scheduler().exchanged;
}

void check_shared_line(const void* first) {
  if (!is_line(first) || !scheduler().is_shared(first, kLineBytes))
    scheduler().broken_rule = "an address is not that of 16 aligned bytes in shared memory";
}

void start_copy(void* shared, const void* global) {
  check_shared_line(shared);
  if (!is_line(global)) scheduler().broken_rule = "the source of a copy is not aligned to 16 bytes";
  if (scheduler().broken_rule) return;
  std::memset(shared, 0xFF, kLineBytes);
  Thread& thread = scheduler().running();
  thread.copies.push_back({shared, global, thread.closed_groups});
}

void close_copy_group() { ++scheduler().running().closed_groups; }

void wait_for_copies(int pending_groups) {
  Thread& thread = scheduler().running();
  std::erase_if(thread.copies, [&](const Copy& copy) {
    if (copy.group >= thread.closed_groups - pending_groups) return false;
    copy.from ? std::memcpy(copy.to, copy.from, kLineBytes) : std::memset(copy.to, 0, kLineBytes);
    return true;
  });
}

void* shared_memory(const void* site, size_t size_bytes) {
  return scheduler().shared_array(site, size_bytes);
}

}  // namespace tenon::cuda::emulator
