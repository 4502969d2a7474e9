#include "member_table.h"

#include <pthread.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "core/src/cpu/thread_stack.h"
#include "module_tree.h"

namespace tenon {
namespace {

using nn::Member;

struct Entry {
  Member member;
  // What a module's memory held before it was constructed. After a move, the first is that of its first
  // place, from where it may have been copied along.
  std::vector<std::string> leftovers = {};
};

struct Table {
  std::mutex mutex;
  std::map<const void*, Entry> entries;
  uint64_t births = 0;
  int64_t loose = 0;
};

// Never destroyed, since a global module may outlive anything else.
Table& table() {
  static auto* const instance = [] {
    const auto unlock = [] { table().mutex.unlock(); };
    pthread_atfork([] { table().mutex.lock(); }, unlock, unlock);
    return new Table;
  }();
  return *instance;
}

// The caller holds the lock.
Entry* entry_at(const void* address) {
  const auto found = table().entries.find(address);
  return found == table().entries.end() ? nullptr : &found->second;
}

int looseness(const Member& member) { return member.is_on_stack || member.is_named ? 0 : 1; }

template <class T>
const char* start_of(const T& object) {
  return reinterpret_cast<const char*>(&object);
}

// With the padding that follows the last byte.
const char* end_of(const nn::Module& module) {
  const char* last = start_of<detail::ModuleEnd>(module);
  return last + (alignof(nn::Module) - reinterpret_cast<uintptr_t>(last) % alignof(nn::Module));
}

void enter(Entry entry, const nn::Module* moved_from = nullptr) {
  Member& member = entry.member;
  const detail::ThreadStack& stack = detail::this_thread_stack();
  member.is_on_stack = stack.height_of(member.begin) < stack.size_bytes;
  const std::scoped_lock lock(table().mutex);
  member.birth = ++table().births;
  if (const Entry* earlier = entry_at(moved_from)) {
    member.birth = earlier->member.birth;
    entry.leftovers.insert(entry.leftovers.begin(), earlier->leftovers.front());
  }
  table().loose += looseness(member);
  const void* address = member.begin;
  table().entries.insert_or_assign(address, std::move(entry));
}

}  // namespace

void detail::enter_member(nn::Parameter& parameter) noexcept {
  enter({{.begin = start_of(parameter),
          .end = start_of(parameter) + sizeof(parameter),
          .parameter = &parameter}});
}

void detail::enter_member(nn::Buffer& buffer) noexcept {
  enter({{.begin = start_of(buffer), .end = start_of(buffer) + sizeof(buffer), .buffer = &buffer}});
}

void detail::remove_member(const void* address) noexcept {
  const std::scoped_lock lock(table().mutex);
  if (const auto removed = table().entries.extract(address))
    table().loose -= looseness(removed.mapped().member);
}

namespace nn {

void enter_member(Module& module, const Module* moved_from) noexcept {
  const Member member{.begin = start_of(module), .end = end_of(module), .module = &module};
  enter({member, {std::string(member.begin, member.end)}}, moved_from);
}

ArrayRef<char> bytes_of(const Module& module) {
  const void* most_derived = dynamic_cast<const void*>(&module);
  const auto* begin = static_cast<const char*>(most_derived);
  return {begin, static_cast<size_t>(end_of(module) - begin)};
}

const void* address_of(const detail::Field& field) {
  return field.module != nullptr ? static_cast<const void*>(field.module) : &tensor_of(field);
}

std::optional<Member> member_at(const void* address) {
  const std::scoped_lock lock(table().mutex);
  const Entry* entry = entry_at(address);
  return entry != nullptr ? std::optional(entry->member) : std::nullopt;
}

std::vector<Member> members_within(ArrayRef<char> bytes, const Module* holder) {
  std::vector<Member> found;
  const std::scoped_lock lock(table().mutex);
  const auto& all = table().entries;
  for (auto entry = all.lower_bound(bytes.begin());
       entry != all.end() && std::less<>()(entry->first, bytes.end());) {
    if (entry->first == holder) {
      ++entry;
    } else {
      entry = all.lower_bound(found.emplace_back(entry->second.member).end);
    }
  }
  return found;
}

void for_each_member(const std::function<void(const Member&)>& visit) {
  const std::scoped_lock lock(table().mutex);
  for (const auto& entry : table().entries) visit(entry.second.member);
}

std::optional<bool> mode_at(const Module* address) {
  const std::scoped_lock lock(table().mutex);
  const Entry* entry = entry_at(address);
  if (entry == nullptr || entry->member.module == nullptr) return std::nullopt;
  return detail::ModuleAccess::training(*address);
}

void note_named(ArrayRef<const void*> addresses) {
  const std::scoped_lock lock(table().mutex);
  for (const void* address : addresses) {
    if (Entry* entry = entry_at(address)) {
      table().loose -= looseness(entry->member);
      entry->member.is_named = true;
    }
  }
}

bool has_loose_members_besides(const Module& model) {
  const std::scoped_lock lock(table().mutex);
  return table().loose > looseness(table().entries.at(&model).member);
}

bool is_leftover(const Module& module, const char* place) {
  const std::scoped_lock lock(table().mutex);
  const auto offset = static_cast<size_t>(place - start_of(module));
  return std::ranges::any_of(table().entries.at(&module).leftovers, [&](const std::string& bytes) {
    return offset < bytes.size() && std::memcmp(bytes.data() + offset, place, sizeof(void*)) == 0;
  });
}

}  // namespace nn
}  // namespace tenon
