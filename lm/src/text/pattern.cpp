#include "pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <tenon/error.h>

#include "unicode.h"

namespace tenon::lm {
namespace {

// PCRE2 10.40 knows only Unicode 14. These letters and digits were added up to Unicode 16.
constexpr CodeRange kNewLetters[] = {
    {0x1C89, 0x1C8A},   {0xA7CB, 0xA7CD},   {0xA7DA, 0xA7DC},   {0x105C0, 0x105F3}, {0x10D4A, 0x10D65},
    {0x10D6F, 0x10D85}, {0x10EC2, 0x10EC4}, {0x1123F, 0x11240}, {0x11380, 0x11389}, {0x1138B},
    {0x1138E},          {0x11390, 0x113B5}, {0x113B7},          {0x113D1},          {0x113D3},
    {0x11BC0, 0x11BE0}, {0x11F02},          {0x11F04, 0x11F10}, {0x11F12, 0x11F33}, {0x1342F},
    {0x13441, 0x13446}, {0x13460, 0x143FA}, {0x16100, 0x1611D}, {0x16D40, 0x16D6C}, {0x18CFF},
    {0x1B132},          {0x1B155},          {0x1DF25, 0x1DF2A}, {0x1E030, 0x1E06D}, {0x1E4D0, 0x1E4EB},
    {0x1E5D0, 0x1E5ED}, {0x1E5F0},          {0x2B739},          {0x2EBF0, 0x2EE5D}, {0x31350, 0x323AF}};
constexpr CodeRange kNewDigits[] = {
    {0x10D40, 0x10D49}, {0x116D0, 0x116E3}, {0x11BF0, 0x11BF9}, {0x11F50, 0x11F59}, {0x16130, 0x16139},
    {0x16D70, 0x16D79}, {0x1CCF0, 0x1CCF9}, {0x1D2C0, 0x1D2D3}, {0x1E4F0, 0x1E4F9}, {0x1E5F1, 0x1E5FA}};

// A character of the same class and length that PCRE2 classifies rightly, or nothing if this one will do.
std::string_view stand_in_for(const Character& character) {
  // PCRE2 takes the Mongolian vowel separator for a space.
  if (character.code == 0x180E) return "\u2060";
  if (is_in(kNewLetters, character.code)) return character.length == 3 ? "\u4E00" : "\U00020000";
  return is_in(kNewDigits, character.code) ? "\U0001D7CE" : "";
}

// The text with those stand-ins, or nothing if it needs none.
std::string with_stand_ins(std::string_view text) {
  std::string changed;
  for (size_t at = 0; at < text.size(); ++at) {
    if (static_cast<uint8_t>(text[at]) < 0xE1) continue;
    const std::string_view other = stand_in_for(first_character(text.substr(at)));
    if (other.empty()) continue;
    if (changed.empty()) changed = text;
    other.copy(&changed[at], other.size());
  }
  return changed;
}

std::string error_text(int status) {
  PCRE2_UCHAR text[256] = {};
  pcre2_get_error_message(status, text, std::size(text));
  return reinterpret_cast<const char*>(text);
}

}  // namespace

Pattern::Pattern(const std::string& expression, bool literal) : literal_(literal) {
  int status = 0;
  PCRE2_SIZE place = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(expression.c_str()), expression.size(),
                                   PCRE2_UTF | (literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE),
                                   &status, &place, nullptr);
  TENON_CHECK(code, "the regular expression '{}' is malformed at byte {}: {}", expression, place,
              error_text(status));
  code_.reset(code, [](pcre2_code* compiled) { pcre2_code_free(compiled); });
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
}

void Pattern::split(std::string_view text, const std::function<void(std::string_view, bool)>& visit) const {
  const std::string changed = literal_ ? "" : with_stand_ins(text);
  const auto* subject = reinterpret_cast<PCRE2_SPTR>(changed.empty() ? text.data() : changed.data());
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  // The default limit would stop a search in a run of ten million spaces.
  static pcre2_match_context* const unlimited = [] {
    pcre2_match_context* context = pcre2_match_context_create(nullptr);
    pcre2_set_match_limit(context, UINT32_MAX);
    return context;
  }();
  size_t done = 0;
  while (done < text.size()) {
    const int status = pcre2_match(static_cast<const pcre2_code*>(code_.get()), subject, text.size(), done,
                                   PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), unlimited);
    if (status == PCRE2_ERROR_NOMATCH) return visit(text.substr(done), false);
    TENON_CHECK(status >= 0, "a regular expression of the tokenizer failed: {}", error_text(status));
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
    if (bounds[0] > done) visit(text.substr(done, bounds[0] - done), false);
    visit(text.substr(bounds[0], bounds[1] - bounds[0]), true);
    done = bounds[1];
  }
}

std::optional<std::string_view> Pattern::find(std::string_view text) const {
  std::optional<std::string_view> first;
  split(text, [&](std::string_view part, bool is_match) {
    if (is_match && !first) first = part;
  });
  return first;
}

std::string Pattern::replace(std::string_view text, std::string_view replacement) const {
  std::string result;
  split(text, [&](std::string_view part, bool is_match) { result += is_match ? replacement : part; });
  return result;
}

}  // namespace tenon::lm
