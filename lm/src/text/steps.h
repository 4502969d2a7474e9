// The components of a tokenizer.json that come before and after the byte-pair encoding. Each reader takes one
// component, a Sequence of them, or a null.
#pragma once

#include "settings.h"

namespace tenon::lm {

using Normalizer = std::function<std::string(std::string_view)>;
Normalizer read_normalizer(const Json& component);

/// Takes a piece of text, and whether the whole text starts with it.
using PieceSink = std::function<void(std::string_view piece, bool is_first)>;
/// Cuts a piece into words, and passes each to the sink.
using PreTokenizer = std::function<void(std::string_view piece, bool is_first, const PieceSink& sink)>;
PreTokenizer read_pre_tokenizer(const Json& component);

/// The ids that go around a text's own.
struct Frame {
  std::vector<int64_t> before;
  std::vector<int64_t> after;
};
Frame read_post_processor(const Json& component);

/// Turns tokens, as the vocabulary spells them, into text.
using Detokenizer = std::function<std::string(std::vector<std::string>)>;
Detokenizer read_decoder(const Json& component);

}  // namespace tenon::lm
