// C++ cannot list a struct's members. So every module, Parameter and Buffer is in one table while it lives,
// and a module finds the members that its TENON_FIELDS forgot by their addresses.
#pragma once

#include <functional>
#include <thread>
#include <typeinfo>
#include <vector>

#include "tenon/nn/module.h"

namespace tenon::nn {

/// A live module, Parameter or Buffer, of which exactly one is set.
struct Member {
  const char* begin;
  const char* end;
  Module* module = nullptr;
  const Parameter* parameter = nullptr;
  const Buffer* buffer = nullptr;
  std::thread::id maker = std::this_thread::get_id();
  /// Whether a module's fields have been read by checked_modules.
  bool was_checked = false;
  /// If so, its class, provided that is a user's and has members that could point to a module.
  const std::type_info* roomy_class = nullptr;

  const Tensor& tensor() const {
    return parameter != nullptr ? static_cast<const Tensor&>(*parameter) : *buffer;
  }
};

void enter_member(Module& module) noexcept;

/// The bytes of the most derived object.
ArrayRef<char> bytes_of(const Module& module);
const void* address_of(const detail::Field& field);

/// Those that begin within `bytes`, in order, without those that lie inside another one. It leaves out
/// `holder`.
std::vector<Member> members_within(ArrayRef<char> bytes, const Module* holder);

/// A member is loose if it is not on the stack, and no module is known to list it. Only those can be behind a
/// forgotten container or pointer, and most programs have none.
std::vector<Member> loose_members();
void note_not_loose(ArrayRef<const void*> addresses);

/// These hold the table's lock, so no member's life ends meanwhile. `visit` must not make or destroy one.
void for_each_member(const std::function<void(Member&)>& visit);
void for_each_loose_member(const std::function<void(Member&)>& visit);
void note_checked(const Module& module, bool is_roomy);

}  // namespace tenon::nn
