#include "held_members.h"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace tenon::nn {
namespace {

using Word = uintptr_t;
using Words = ArrayRef<Word>;

const char* as_address(Word word) { return std::bit_cast<const char*>(word); }

// Sizes and counts are small, and the bits of a double are large.
bool may_be_pointer(Word word) {
  return word % sizeof(Word) == 0 && word >= Word{1} << 20 && word < Word{1} << 52;
}

// The kernel does the reading, since the word may be no pointer at all. Zeros stand for what cannot be read.
std::array<Word, 11> words_at(Word address) {
  std::array<Word, 11> words{};
  const iovec to{words.data(), sizeof(words)};
  const iovec from{std::bit_cast<void*>(address), sizeof(words)};
  syscall(SYS_process_vm_readv, getpid(), &to, 1, &from, 1, 0);
  return words;
}

// A std::vector is three pointers: to its first element, past its last, and past its capacity.
bool starts_with_vector(Words words) {
  return words.size() >= 3 && may_be_pointer(words[0]) && may_be_pointer(words[1]) &&
         may_be_pointer(words[2]) && words[0] < words[1] && words[1] <= words[2];
}

bool starts_with_full_vector(Words words) { return starts_with_vector(words) && words[1] == words[2]; }

// Empty unless members fill the vector exactly.
std::vector<Member> elements_of_vector(Words words) {
  if (!starts_with_vector(words) || !member_at(as_address(words[0]))) return {};
  std::vector<Member> elements = members_within({as_address(words[0]), words[1] - words[0]}, nullptr);
  const char* next = as_address(words[0]);
  for (const Member& element : elements) {
    if (std::exchange(next, element.end) != element.begin) return {};
  }
  return next == as_address(words[1]) ? elements : std::vector<Member>();
}

// The member that an element of a container is, points to, or has first in its own vector.
std::optional<Member> member_of_element(Word address, Words contents, int depth = 0) {
  if (auto member = member_at(as_address(address))) return member;
  if (auto member = member_at(as_address(contents[0]))) return member;
  constexpr int kMostNestedVectors = 3;
  if (depth == kMostNestedVectors || !starts_with_vector(contents)) return std::nullopt;
  return member_of_element(contents[0], words_at(contents[0]), depth + 1);
}

// A node of a list or a tree links back to its container. A hash table has its load factor, 1 unless it was
// changed, two words after the pointer to its first node.
bool is_node(Words from_pointer, Words node, ArrayRef<char> holder) {
  const auto is_in_holder = [&](Word word) {
    return word - std::bit_cast<Word>(holder.begin()) < holder.size();
  };
  const bool is_hashed =
      from_pointer.size() >= 3 && static_cast<uint32_t>(from_pointer[2]) == std::bit_cast<uint32_t>(1.0F);
  return is_hashed || std::ranges::any_of(node.slice(0, 3), is_in_holder);
}

// For the pointer that `words` starts with, where that does not itself point to a member.
std::optional<Member> member_in_block(Words words, ArrayRef<char> holder) {
  // No other block of memory begins this near, so such a member is part of a small struct.
  if (const auto near = members_within({as_address(words[0]), 4 * sizeof(Word)}, nullptr); !near.empty())
    return near[0];
  const auto block = words_at(words[0]);
  if (starts_with_vector(words)) {
    if (auto member = member_of_element(words[0], block)) return member;
  }
  if (!is_node(words, block, holder)) return std::nullopt;
  // The value follows the node's links and its key, which is a number or a string.
  for (const size_t offset : {2, 5, 8}) {
    if (auto member = member_of_element(words[0] + offset * sizeof(Word), Words(block).slice(offset)))
      return member;
  }
  return std::nullopt;
}

// Memory that nothing has written may hold an old pointer to a member, and an empty std::optional is copied
// with whatever it holds. That cannot be a pointer to a member that is younger than the holder.
bool is_written_pointer(const Module& holder, const char* place, const char* end_of_gap, Words words,
                        const Member& target) {
  if (target.birth > member_at(&holder).value_or(target).birth) return true;
  // Where an optional has its flag, a vector has the low byte of its end, which is zero now and then.
  const bool may_be_empty_optional =
      place + sizeof(Word) < end_of_gap && place[sizeof(Word)] == 0 && !starts_with_full_vector(words);
  return !may_be_empty_optional && !is_leftover(holder, place);
}

void search_gap(const Module& holder, const char* begin, const char* end, HeldMembers& found) {
  const ArrayRef<char> bytes = bytes_of(holder);
  std::vector<Word> gap(std::max<ptrdiff_t>(end - begin, 0) / sizeof(Word));
  if (!gap.empty()) std::memcpy(gap.data(), begin, gap.size() * sizeof(Word));
  for (size_t i = 0; i < gap.size(); ++i) {
    if (!may_be_pointer(gap[i]) || gap[i] - std::bit_cast<Word>(bytes.begin()) < bytes.size()) continue;
    const Words words = Words(gap).slice(i);
    if (const std::vector<Member> elements = elements_of_vector(words); !elements.empty()) {
      found.in_vectors.insert(found.in_vectors.end(), elements.begin(), elements.end());
      i += 2;
      continue;
    }
    std::optional<Member> member = member_at(as_address(gap[i]));
    if (!member) member = member_in_block(words, bytes);
    if (member && is_written_pointer(holder, begin + i * sizeof(Word), end, words, *member))
      found.behind_pointers.push_back(*member);
    // The ends of a vector may point at whatever follows it in memory.
    if (starts_with_full_vector(words)) i += 2;
  }
}

}  // namespace

HeldMembers find_held_members(const Module& holder, const std::vector<Member>& inside) {
  const ArrayRef<char> bytes = bytes_of(holder);
  HeldMembers found;
  const char* gap = bytes.begin();
  for (const Member& member : inside) search_gap(holder, std::exchange(gap, member.end), member.begin, found);
  search_gap(holder, gap, reinterpret_cast<const char*>(static_cast<const detail::ModuleEnd*>(&holder)),
             found);
  return found;
}

}  // namespace tenon::nn
