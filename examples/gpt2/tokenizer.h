#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

/// GPT-2's byte-level byte-pair encoding.
class Tokenizer {
 public:
  /// From the folder's vocab.json and merges.txt, or without those from its tokenizer.json.
  explicit Tokenizer(const std::string& folder);

  /// Throws, with the place, unless the text is UTF-8.
  std::vector<int64_t> encode(std::string_view text) const;
  /// A token's bytes, which may be part of a character. There are none for an id past the vocabulary.
  std::string_view decode(int64_t id) const;

  int64_t size() const { return std::ssize(texts_); }
  int64_t end_of_text() const { return end_of_text_; }

 private:
  struct Merge {
    int64_t rank;
    int64_t id;
  };

  void set_vocabulary(const std::map<std::string, int64_t>& spelt);
  void add_merge(const std::string& left, const std::string& right);
  void add_merge(const std::string& line);
  int64_t id_of(const std::string& spelt) const;
  void encode_word(std::string_view word, std::vector<int64_t>& ids) const;

  std::unordered_map<std::string, int64_t> ids_;  // by the files' spelling
  std::vector<std::string> texts_;
  std::array<int64_t, 256> byte_ids_{};
  std::unordered_map<int64_t, Merge> merges_;  // by left * size() + right
  int64_t end_of_text_ = 0;
};
