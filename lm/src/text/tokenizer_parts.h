#pragma once

#include "added_tokens.h"
#include "steps.h"
#include "tenon/lm/tokenizer.h"

namespace tenon::lm {

/// What a Tokenizer reads from its folder.
struct TokenizerParts {
  /// From the contents of tokenizer.json.
  explicit TokenizerParts(const Json& file);

  /// Appends the ids of UTF-8 text, none of which is in `forbidden`. `is_first` says whether the whole text
  /// starts here.
  void encode(std::string_view text, bool is_first, const IdSet& forbidden, std::vector<int64_t>& ids) const;
  std::optional<int64_t> id_of(const std::string& token) const;

  Normalizer normalize;
  PreTokenizer split_words;
  Bpe model;
  Frame frame;
  Detokenizer detokenize;

  TokenFinder before_normalizing;
  TokenFinder after_normalizing;
  std::unordered_map<std::string, int64_t> added_ids;
  IdSet special_ids;
  /// The model's tokens and the added ones, by id.
  std::vector<std::string> tokens;

  // These come from tokenizer_config.json, and are empty if it lacks them.
  std::string bos_token;
  std::string eos_token;
  std::string chat_template;
};

}  // namespace tenon::lm
