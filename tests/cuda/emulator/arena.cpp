#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "core/src/device/poison.h"
#include "emulator.h"

namespace tenon::cuda::emulator {
namespace {

size_t rounded_up(size_t bytes, size_t multiple) { return (bytes + multiple - 1) / multiple * multiple; }

}  // namespace

Arena::Arena()
    : base_(static_cast<char*>(
          mmap(nullptr, kCapacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {}

// First fit keeps the used part small, and with it the cost of opening.
void* Arena::allocate(size_t size_bytes) {
  if (size_bytes > kCapacity) return nullptr;
  const size_t needed = rounded_up(size_bytes, kGap) + kGap;
  char* place = base_ + kGap;
  for (const auto& [block, bytes] : blocks_) {
    if (static_cast<size_t>(block - place) >= needed) break;
    place = block + rounded_up(bytes, kGap) + kGap;
  }
  if (place - base_ + needed > kCapacity) return nullptr;
  blocks_[place] = size_bytes;
  ASAN_UNPOISON_MEMORY_REGION(place, size_bytes);
  return place;
}

void Arena::release(void* block) {
  const auto found = blocks_.find(static_cast<char*>(block));
  if (found == blocks_.end()) throw KernelFault("a pointer was freed that is no block");
  char* first = found->first - kGap;
  char* end = found->first + found->second;
  const size_t size_bytes = found->second + 2 * kGap;
  blocks_.erase(found);
  ASAN_UNPOISON_MEMORY_REGION(first, size_bytes);
  const auto is_untouched = [](const char* gap) {
    return std::all_of(gap, gap + kGap, [](char c) { return c == '\xFF'; });
  };
  const bool overrun = !is_untouched(first) || !is_untouched(end);
  std::memset(first, 0xFF, size_bytes);
  ASAN_POISON_MEMORY_REGION(first, size_bytes);
  if (overrun) throw KernelFault("a kernel wrote outside a block");
}

bool Arena::holds(const void* first, size_t size_bytes) const {
  const char* bytes = static_cast<const char*>(first);
  const auto after = blocks_.upper_bound(bytes);
  return after != blocks_.begin() && bytes + size_bytes <= std::prev(after)->first + std::prev(after)->second;
}

size_t Arena::used_bytes() const {
  size_t total = 0;
  for (const auto& block : blocks_) total += block.second;
  return total;
}

void Arena::open() {
  const size_t top = blocks_.empty() ? 0 : blocks_.rbegin()->first - base_ + blocks_.rbegin()->second;
  opened_bytes_ = std::min(rounded_up(top + 2 * kGap, 1 << 16), kCapacity);
  mprotect(base_, opened_bytes_, PROT_READ | PROT_WRITE);
  if (opened_bytes_ <= poisoned_bytes_) return;
  std::memset(base_ + poisoned_bytes_, 0xFF, opened_bytes_ - poisoned_bytes_);
  ASAN_POISON_MEMORY_REGION(base_ + poisoned_bytes_, opened_bytes_ - poisoned_bytes_);
  poisoned_bytes_ = opened_bytes_;
  for (const auto& [block, bytes] : blocks_) ASAN_UNPOISON_MEMORY_REGION(block, bytes);
}

void Arena::close() { mprotect(base_, opened_bytes_, PROT_NONE); }

}  // namespace tenon::cuda::emulator
