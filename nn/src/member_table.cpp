#include "member_table.h"

#include <pthread.h>

#include <map>
#include <mutex>
#include <set>

#include "module_tree.h"
#include "thread_stack.h"

namespace tenon {
namespace {

using nn::Member;

struct Table {
  std::mutex mutex;
  std::map<const void*, Member> members;
  std::set<const void*> loose;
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

template <class T>
const char* start_of(const T& object) {
  return reinterpret_cast<const char*>(&object);
}

// With the padding that follows the last byte.
const char* end_of(const nn::Module& module) {
  const char* last = start_of<detail::ModuleEnd>(module);
  return last + (alignof(nn::Module) - reinterpret_cast<uintptr_t>(last) % alignof(nn::Module));
}

void enter(const Member& member) {
  const detail::ThreadStack& stack = detail::this_thread_stack();
  const bool is_loose = stack.height_of(member.begin) >= stack.size_bytes;
  const std::scoped_lock lock(table().mutex);
  table().members.insert_or_assign(member.begin, member);
  if (is_loose) table().loose.insert(member.begin);
}

}  // namespace

void detail::enter_member(nn::Parameter& parameter) noexcept {
  enter({.begin = start_of(parameter),
         .end = start_of(parameter) + sizeof(parameter),
         .parameter = &parameter});
}

void detail::enter_member(nn::Buffer& buffer) noexcept {
  enter({.begin = start_of(buffer), .end = start_of(buffer) + sizeof(buffer), .buffer = &buffer});
}

void detail::remove_member(const void* address) noexcept {
  const std::scoped_lock lock(table().mutex);
  table().members.erase(address);
  table().loose.erase(address);
}

namespace nn {

void enter_member(Module& module) noexcept {
  enter({.begin = start_of(module), .end = end_of(module), .module = &module});
}

ArrayRef<char> bytes_of(const Module& module) {
  const auto* begin = static_cast<const char*>(dynamic_cast<const void*>(&module));
  return {begin, static_cast<size_t>(end_of(module) - begin)};
}

const void* address_of(const detail::Field& field) {
  return field.module != nullptr ? static_cast<const void*>(field.module) : &tensor_of(field);
}

std::vector<Member> members_within(ArrayRef<char> bytes, const Module* holder) {
  std::vector<Member> found;
  const std::scoped_lock lock(table().mutex);
  const auto& all = table().members;
  for (auto entry = all.lower_bound(bytes.begin());
       entry != all.end() && std::less()(entry->second.begin, bytes.end());) {
    if (holder != nullptr && entry->second.module == holder) {
      ++entry;
    } else {
      entry = all.lower_bound(found.emplace_back(entry->second).end);
    }
  }
  return found;
}

std::vector<Member> loose_members() {
  std::vector<Member> loose;
  for_each_loose_member([&](const Member& member) { loose.push_back(member); });
  return loose;
}

void note_not_loose(ArrayRef<const void*> addresses) {
  const std::scoped_lock lock(table().mutex);
  for (const void* address : addresses) table().loose.erase(address);
}

void for_each_member(const std::function<void(Member&)>& visit) {
  const std::scoped_lock lock(table().mutex);
  for (auto& entry : table().members) visit(entry.second);
}

void for_each_loose_member(const std::function<void(Member&)>& visit) {
  const std::scoped_lock lock(table().mutex);
  for (const void* address : table().loose) visit(table().members.at(address));
}

void note_checked(const Module& module, bool is_roomy) {
  const std::scoped_lock lock(table().mutex);
  Member& member = table().members.at(&module);
  member.was_checked = true;
  member.roomy_class = is_roomy ? &typeid(module) : nullptr;
}

}  // namespace nn
}  // namespace tenon
