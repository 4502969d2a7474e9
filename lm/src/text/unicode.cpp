#include "unicode.h"

#include <tenon/error.h>
#include <utf8proc.h>

#include <map>
#include <vector>

namespace tenon::lm {
namespace {

constexpr CodeRange kWhiteSpace[] = {{0x9, 0xD},       {0x20},           {0x85},   {0xA0},   {0x1680},
                                     {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F}, {0x205F}, {0x3000}};

// `tokenizers` normalises by Unicode 9, so it leaves these later marks and letters where they are. U+11A7 is
// here because utf8proc 2.8 drops it after a Hangul syllable.
constexpr CodeRange kLeftAlone[] = {{0x7FD},
                                    {0x897, 0x89F},
                                    {0x8CA, 0x8D3},
                                    {0x9FE},
                                    {0xC3C},
                                    {0xD3B, 0xD3C},
                                    {0xEBA},
                                    {0x11A7},
                                    {0x1715},
                                    {0x1ABF, 0x1AEB},
                                    {0x1DF6, 0x1DFA},
                                    {0xA82C},
                                    {0x105C0, 0x105F3},
                                    {0x10D24, 0x10D27},
                                    {0x10D69, 0x10D6D},
                                    {0x10EAB, 0x10EAC},
                                    {0x10EFA, 0x10EFF},
                                    {0x10F46, 0x10F50},
                                    {0x10F82, 0x10F85},
                                    {0x11070},
                                    {0x1133B},
                                    {0x11380, 0x113E2},
                                    {0x1145E},
                                    {0x11839, 0x1183A},
                                    {0x11930, 0x11943},
                                    {0x119E0},
                                    {0x11A34},
                                    {0x11A47},
                                    {0x11A99},
                                    {0x11D42, 0x11D45},
                                    {0x11D97},
                                    {0x11F41, 0x11F42},
                                    {0x16100, 0x16139},
                                    {0x16D40, 0x16D79},
                                    {0x16FF0, 0x16FF1},
                                    {0x1E08F},
                                    {0x1E130, 0x1E136},
                                    {0x1E2AE},
                                    {0x1E2EC, 0x1E2EF},
                                    {0x1E4EC, 0x1E4EF},
                                    {0x1E5EE, 0x1E5EF},
                                    {0x1E6E3, 0x1E6F5}};

bool is_continuation(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) == 0x80; }

Character whole_character(std::string_view text) {
  int32_t code = -1;
  const auto length =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  return length > 0 ? Character{code, static_cast<size_t>(length)} : Character{-1, 1};
}

int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

// Appends the composition of decomposed characters, and empties them. utf8proc's own ordering of the marks
// takes quadratic time.
void compose(std::vector<int32_t>& codes, std::string& text) {
  for (auto mark = codes.begin(); mark != codes.end();) {
    const auto end = std::find_if(mark, codes.end(), [](int32_t code) { return combining_class(code) == 0; });
    if (end - mark > 1) {
      // Marks of one class keep their order.
      std::multimap<int, int32_t> by_class;
      for (auto code = mark; code != end; ++code) by_class.emplace(combining_class(*code), *code);
      std::ranges::transform(by_class, mark, [](const auto& entry) { return entry.second; });
    }
    mark = end == codes.end() ? end : end + 1;
  }
  codes.push_back(0);  // room for the terminator
  const auto bytes = utf8proc_reencode(codes.data(), std::ssize(codes) - 1,
                                       static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE));
  text.append(reinterpret_cast<const char*>(codes.data()), bytes);
  codes.clear();
}

}  // namespace

Character first_character(std::string_view text) {
  if (static_cast<uint8_t>(text[0]) < 0x80) return {text[0], 1};
  Character found = whole_character(text);
  // A broken character is as long as it could still be completed.
  while (found.code < 0 && found.length < std::min<size_t>(text.size(), 3) &&
         whole_character(std::string(text.substr(0, found.length + 1)) + "\x80\x80").code >= 0)
    ++found.length;
  return found;
}

Character last_character(std::string_view text) {
  size_t start = text.size() - 1;
  while (start > 0 && is_continuation(text[start])) --start;
  return first_character(text.substr(start));
}

std::string to_utf8(int32_t code) {
  uint8_t bytes[4];
  return {bytes, bytes + utf8proc_encode_char(code, bytes)};
}

size_t find_invalid(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    const Character next = first_character(text.substr(at));
    if (next.code < 0) return at;
    at += next.length;
  }
  return std::string_view::npos;
}

void check_utf8(std::string_view text) {
  const size_t place = find_invalid(text);
  TENON_CHECK(place == std::string_view::npos,
              "it is not UTF-8 at byte {}; convert it, for example with iconv", place);
}

std::string repaired(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const Character next = first_character(bytes);
    text += next.code < 0 ? kReplacementCharacter : bytes.substr(0, next.length);
    bytes.remove_prefix(next.length);
  }
  return text;
}

std::string_view without_leading_space(std::string_view text) {
  while (!text.empty() && is_in(kWhiteSpace, first_character(text).code))
    text.remove_prefix(first_character(text).length);
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty() && is_in(kWhiteSpace, last_character(text).code))
    text.remove_suffix(last_character(text).length);
  return text;
}

std::string to_nfc(std::string_view text) {
  std::string normal;
  std::vector<int32_t> codes;
  while (!text.empty()) {
    const Character next = first_character(text);
    if (is_in(kLeftAlone, next.code)) {
      compose(codes, normal);
      normal += text.substr(0, next.length);
    } else {
      int32_t parts[8];
      int boundary = 0;
      codes.insert(codes.end(), parts,
                   parts + utf8proc_decompose_char(next.code, parts, std::ssize(parts), UTF8PROC_DECOMPOSE,
                                                   &boundary));
    }
    text.remove_prefix(next.length);
  }
  compose(codes, normal);
  return normal;
}

}  // namespace tenon::lm
