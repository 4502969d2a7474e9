// Finding the modules, Parameters and Buffers that a module holds on the heap, without knowing its members'
// types.
//
// The module's other bytes are read as words, and are compared with the shapes that pointers and the standard
// containers have in memory. A match must end at the exact address of a live member, so other data does not
// match by chance. A container of an unknown shape is not found.
#pragma once

#include <vector>

#include "member_table.h"

namespace tenon::nn {

struct HeldMembers {
  /// All the elements of each std::vector of members.
  std::vector<Member> in_vectors;
  /// The targets of pointers, and at least one element of each other container.
  std::vector<Member> behind_pointers;
};

/// `inside` lists the members in the holder's own bytes.
HeldMembers find_held_members(const Module& holder, const std::vector<Member>& inside);

}  // namespace tenon::nn
