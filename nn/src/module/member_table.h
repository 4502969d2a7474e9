// C++ cannot list a struct's members. So every module, Parameter and Buffer is in one table while it lives,
// and a module finds the members that its TENON_FIELDS forgot by their addresses.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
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
  /// Rises with each member that is made. A module keeps it when it is moved.
  uint64_t birth = 0;
  bool is_on_stack = false;
  /// Whether a module has been seen to name it in one of the macros.
  bool is_named = false;

  const Tensor& tensor() const {
    return parameter != nullptr ? static_cast<const Tensor&>(*parameter) : *buffer;
  }
};

/// Call it before the module's members are constructed. `moved_from` may be null.
void enter_member(Module& module, const Module* moved_from) noexcept;

/// The bytes of the most derived object.
ArrayRef<char> bytes_of(const Module& module);
const void* address_of(const detail::Field& field);

std::optional<Member> member_at(const void* address);
/// Those that begin within `bytes`, in order, without those that lie inside another one. It leaves out
/// `holder`.
std::vector<Member> members_within(ArrayRef<char> bytes, const Module* holder);
/// It holds the table's lock, so no member's life ends meanwhile. `visit` must not make or destroy one.
void for_each_member(const std::function<void(const Member&)>& visit);
/// The mode of the module at that address, if there still is one.
std::optional<bool> mode_at(const Module* address);

void note_named(ArrayRef<const void*> addresses);
/// Whether a member other than `model` is neither on the stack nor named. Only such a one can be behind a
/// forgotten pointer.
bool has_loose_members_besides(const Module& model);

/// Whether the word at `place`, in `module`, is what that memory held before the module was constructed. It
/// may then be padding or an unused buffer, and mean nothing.
bool is_leftover(const Module& module, const char* place);

}  // namespace tenon::nn
