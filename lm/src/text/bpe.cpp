#include "bpe.h"

#include <queue>

#include "unicode.h"

namespace tenon::lm {

int64_t checked_id(const Json& id, const std::string& token) {
  constexpr int64_t kMostTokens = 1 << 24;
  TENON_CHECK(id.is_number_integer() && id >= 0 && id < kMostTokens,
              "the token '{}' has the id {}, but ids must be whole numbers below {}", token, id.dump(),
              kMostTokens);
  return id;
}

Bpe::Bpe(const Json& model) {
  Settings settings(model);
  settings.require("type", "BPE");
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) settings.require(affix, "");
  fuses_unknown_ = settings.flag("fuse_unk");
  falls_back_to_bytes_ = settings.flag("byte_fallback");
  prefers_whole_words_ = settings.flag("ignore_merges");
  TENON_CHECK(settings["vocab"].is_object() && settings["merges"].is_array(),
              "only a BPE with 'vocab' and 'merges' is implemented");
  ids_.reserve(settings["vocab"].size());
  for (const auto& [token, number] : settings["vocab"].items()) {
    const int64_t id = ids_[token] = checked_id(number, token);
    if (id >= std::ssize(tokens_)) tokens_.resize(id + 1);
    tokens_[id] = token;
  }
  merges_.reserve(settings["merges"].size());
  int64_t rank = 0;
  for (const Json& merge : settings["merges"]) add_merge(merge, rank++);
  if (settings.has("unk_token")) unknown_id_ = id_of(settings.text("unk_token"));
  settings.refuse_unread();
}

void Bpe::add_merge(const Json& merge, int64_t rank) {
  const std::string joined = merge.is_string()
                                 ? merge.get<std::string>()
                                 : merge.at(0).get<std::string>() + " " + merge.at(1).get<std::string>();
  const size_t space =
      merge.is_string() ? joined.find(' ') : merge.at(0).get_ref<const std::string&>().size();
  TENON_CHECK(space != std::string::npos, "the merge '{}' is not two tokens", joined);
  const std::string left = joined.substr(0, space);
  const std::string right = joined.substr(space + 1);
  merges_[known_id(left) * std::ssize(tokens_) + known_id(right)] = {rank, known_id(left + right)};
}

std::optional<int64_t> Bpe::id_of(std::string_view token) const {
  const auto found = ids_.find(token);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

int64_t Bpe::known_id(std::string_view token) const {
  const std::optional<int64_t> id = id_of(token);
  TENON_CHECK(id, "the vocabulary has no token '{}', which a merge needs", token);
  return *id;
}

// As in `tokenizers`, a character that the vocabulary cannot spell in any way is dropped, and an unknown
// token waits for the next character that has a token of its own.
std::vector<int64_t> Bpe::ids_of_characters(std::string_view word) const {
  std::vector<int64_t> ids;
  bool unknown_waits = false;
  const auto add_unknown = [&] {
    if (std::exchange(unknown_waits, false)) ids.push_back(*unknown_id_);
  };
  while (!word.empty()) {
    const std::string_view character = word.substr(0, first_character(word).length);
    word.remove_prefix(character.size());
    if (const std::optional<int64_t> id = id_of(character)) {
      add_unknown();
      ids.push_back(*id);
    } else if (!(falls_back_to_bytes_ && add_byte_ids(character, ids)) && unknown_id_) {
      if (!fuses_unknown_) add_unknown();
      unknown_waits = true;
    }
  }
  add_unknown();
  return ids;
}

// Adds nothing, and returns false, unless every byte has a token.
bool Bpe::add_byte_ids(std::string_view character, std::vector<int64_t>& ids) const {
  const size_t before = ids.size();
  for (const char byte : character) {
    const std::optional<int64_t> id = id_of(fmt::format("<0x{:02X}>", static_cast<uint8_t>(byte)));
    if (!id) return ids.resize(before), false;
    ids.push_back(*id);
  }
  return true;
}

const Bpe::Merge* Bpe::merge_of(int64_t left, int64_t right, const IdSet& forbidden) const {
  const auto found = merges_.find(left * std::ssize(tokens_) + right);
  return found == merges_.end() || forbidden.contains(found->second.id) ? nullptr : &found->second;
}

// The symbols form a linked list, and a queue holds the merges of neighbours, so n characters take n log n
// steps.
void Bpe::encode(std::string_view word, const IdSet& forbidden, std::vector<int64_t>& ids) const {
  if (const std::optional<int64_t> whole = prefers_whole_words_ ? id_of(word) : std::nullopt;
      whole && !forbidden.contains(*whole))
    return ids.push_back(*whole);

  constexpr int64_t kMergedAway = -1;
  std::vector<int64_t> symbols = ids_of_characters(word);
  const int64_t count = std::ssize(symbols);
  std::vector<int64_t> previous(count + 1);
  std::vector<int64_t> next(count);
  const auto merge_at = [&](int64_t left) {
    const bool has_pair = left >= 0 && symbols[left] != kMergedAway && next[left] < count;
    return has_pair ? merge_of(symbols[left], symbols[next[left]], forbidden) : nullptr;
  };
  // The lowest rank goes first, and then the leftmost place.
  using RankAndPlace = std::pair<int64_t, int64_t>;
  std::priority_queue<RankAndPlace, std::vector<RankAndPlace>, std::greater<>> queue;
  const auto offer = [&](int64_t left) {
    if (const Merge* merge = merge_at(left)) queue.emplace(merge->rank, left);
  };
  for (int64_t i = 0; i < count; ++i) {
    previous[i] = i - 1;
    next[i] = i + 1;
    offer(i);
  }
  while (!queue.empty()) {
    const auto [rank, left] = queue.top();
    queue.pop();
    const Merge* merge = merge_at(left);
    if (merge == nullptr || merge->rank != rank) continue;
    symbols[left] = merge->id;
    symbols[next[left]] = kMergedAway;
    next[left] = next[next[left]];
    previous[next[left]] = left;
    offer(previous[left]);
    offer(left);
  }
  for (int64_t i = 0; i < count; i = next[i]) ids.push_back(symbols[i]);
}

}  // namespace tenon::lm
