// UTF-8 and normal forms, with the behaviour of the Rust libraries that `tokenizers` is built on.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

namespace tenon::lm {

inline constexpr std::string_view kReplacementCharacter = "\uFFFD";

struct Character {
  /// Negative for bytes that are not UTF-8. They then span as much as could have begun a character.
  int32_t code;
  size_t length;
};

/// `text` must not be empty.
Character first_character(std::string_view text);
/// `text` must be UTF-8, and not empty.
Character last_character(std::string_view text);
std::string to_utf8(int32_t code);

/// The place of the first byte that is not UTF-8, or npos.
size_t find_invalid(std::string_view text);
/// Throws, with that place, if there is one.
void check_utf8(std::string_view text);
/// Replaces each broken character by U+FFFD.
std::string repaired(std::string_view bytes);

std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

/// The canonical composition of UTF-8 text.
std::string to_nfc(std::string_view text);

struct CodeRange {
  int32_t first;
  int32_t last = first;
};

/// The ranges must be sorted.
inline bool is_in(std::span<const CodeRange> ranges, int32_t code) {
  const auto found = std::ranges::lower_bound(ranges, code, {}, &CodeRange::last);
  return found != ranges.end() && found->first <= code;
}

}  // namespace tenon::lm
