#include "added_tokens.h"

#include "pattern.h"
#include "unicode.h"

namespace tenon::lm {
namespace {

bool touches_a_word(std::string_view before, std::string_view after) {
  static const Pattern word_character(R"([\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}])");
  return (!before.empty() && word_character.find(to_utf8(last_character(before).code))) ||
         (!after.empty() && word_character.find(to_utf8(first_character(after).code)));
}

}  // namespace

AddedToken::AddedToken(const Json& entry) {
  Settings settings(entry);
  content = settings.text("content");
  id = checked_id(settings["id"], content);
  special = settings.flag("special");
  normalized = settings.flag("normalized", !special);
  single_word = settings.flag("single_word");
  lstrip = settings.flag("lstrip");
  rstrip = settings.flag("rstrip");
}

void TokenFinder::add(const AddedToken& token) {
  if (token.content.empty()) return;
  std::vector<AddedToken>& alike = tokens_[static_cast<uint8_t>(token.content[0])];
  alike.insert(
      std::ranges::find_if(
          alike, [&](const AddedToken& other) { return other.content.size() < token.content.size(); }),
      token);
}

void TokenFinder::split(std::string_view text, const IdSet& forbidden,
                        const std::function<void(int64_t)>& on_token,
                        const std::function<void(std::string_view)>& on_text) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const std::vector<AddedToken>& alike = tokens_[static_cast<uint8_t>(text[at])];
    const auto token = std::ranges::find_if(
        alike, [&](const AddedToken& each) { return text.substr(at).starts_with(each.content); });
    if (token == alike.end()) {
      ++at;
      continue;
    }
    const size_t start = at;
    at += token->content.size();
    if (forbidden.contains(token->id) ||
        (token->single_word && touches_a_word(text.substr(0, start), text.substr(at))))
      continue;
    std::string_view before = text.substr(done, start - done);
    if (token->lstrip) before = without_trailing_space(before);
    if (!before.empty()) on_text(before);
    on_token(token->id);
    if (token->rstrip) at = text.size() - without_leading_space(text.substr(at)).size();
    done = at;
  }
  if (done < text.size()) on_text(text.substr(done));
}

}  // namespace tenon::lm
