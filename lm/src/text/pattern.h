#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace tenon::lm {

/// A regular expression over UTF-8, whose classes are those of Unicode 16, as in `tokenizers`. A text that it
/// searches must be UTF-8.
class Pattern {
 public:
  /// Throws if the expression is malformed. A `literal` one matches only its own text.
  explicit Pattern(const std::string& expression, bool literal = false);

  /// Cuts `text` into the matches and the parts between them, and calls `visit(part, is_match)` for each that
  /// is not empty.
  void split(std::string_view text, const std::function<void(std::string_view, bool)>& visit) const;
  /// Returns the first match that is not empty.
  std::optional<std::string_view> find(std::string_view text) const;
  std::string replace(std::string_view text, std::string_view replacement) const;

 private:
  std::shared_ptr<void> code_;
  bool literal_;
};

}  // namespace tenon::lm
