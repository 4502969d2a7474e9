#pragma once

#include <array>

#include "bpe.h"

namespace tenon::lm {

/// A token that is cut out of a text whole, before the rest is split into words.
struct AddedToken {
  explicit AddedToken(const Json& entry);

  std::string content;
  int64_t id;
  bool special;
  /// Whether it is looked for after normalisation, and not before.
  bool normalized;
  /// Whether it must not touch a letter or a digit.
  bool single_word;
  /// Whether it swallows the white space before it, and after it.
  bool lstrip;
  bool rstrip;
};

/// Finds added tokens: the leftmost first, and there the longest.
class TokenFinder {
 public:
  void add(const AddedToken& token);

  /// Calls `on_token(id)` and `on_text(part)` for the parts of `text` in order. The tokens of `forbidden`
  /// stay text.
  void split(std::string_view text, const IdSet& forbidden, const std::function<void(int64_t)>& on_token,
             const std::function<void(std::string_view)>& on_text) const;

 private:
  /// By their first byte, and then by falling length.
  std::array<std::vector<AddedToken>, 256> tokens_;
};

}  // namespace tenon::lm
