#pragma once

#include <unordered_map>
#include <unordered_set>

#include "settings.h"

namespace tenon::lm {

using IdSet = std::unordered_set<int64_t>;

/// Byte-pair encoding: the "model" of a tokenizer.json.
class Bpe {
 public:
  explicit Bpe(const Json& model);

  /// Appends the ids of one word. No merge gives an id of `forbidden`.
  void encode(std::string_view word, const IdSet& forbidden, std::vector<int64_t>& ids) const;

  std::optional<int64_t> id_of(std::string_view token) const;
  /// Each id's token, which is empty for an id that has none.
  const std::vector<std::string>& tokens() const { return tokens_; }

 private:
  struct Merge {
    int64_t rank;
    int64_t id;
  };
  struct TextHash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  void add_merge(const Json& merge, int64_t rank);
  int64_t known_id(std::string_view token) const;
  std::vector<int64_t> ids_of_characters(std::string_view word) const;
  bool add_byte_ids(std::string_view character, std::vector<int64_t>& ids) const;
  const Merge* merge_of(int64_t left, int64_t right, const IdSet& forbidden) const;

  std::unordered_map<std::string, int64_t, TextHash, std::equal_to<>> ids_;
  std::vector<std::string> tokens_;
  /// By the left id times the number of tokens, plus the right id.
  std::unordered_map<int64_t, Merge> merges_;
  std::optional<int64_t> unknown_id_;
  bool fuses_unknown_;
  bool falls_back_to_bytes_;
  bool prefers_whole_words_;
};

/// Reads a token's id, and throws unless it is one that a table can be indexed by.
int64_t checked_id(const Json& id, const std::string& token);

}  // namespace tenon::lm
