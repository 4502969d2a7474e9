// Between text and token ids, as Hugging Face's `tokenizers` does it for byte-pair encodings.
#pragma once

#include <ctime>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/array_ref.h"
#include "tenon/lm/example.h"

namespace tenon::lm {

struct EncodeOptions {
  /// Whether to add the tokens that the model expects around a text, such as `<s>`.
  bool add_special_tokens = true;
  /// Whether the spelling of a special token, such as `<|im_end|>`, counts as ordinary text.
  bool split_special_tokens = false;
};

struct DecodeOptions {
  bool skip_special_tokens = false;
};

/// One turn of a chat. The role is "system", "user" or "assistant".
struct Message {
  std::string role;
  std::string content;
};

enum class ChatFormat : uint8_t { ChatML, Granite, Llama3, Mistral };

struct ChatOptions {
  /// Whether to end with the opening of the assistant's next turn.
  bool add_generation_prompt = false;
  /// By default, the format that the model's chat template describes.
  std::optional<ChatFormat> format = {};
  /// For the formats whose system message tells the date. By default, now.
  std::optional<std::time_t> time = {};
};

struct TokenizerParts;

/// It is cheap to copy, and several threads may use it at once.
class Tokenizer {
 public:
  /// Reads tokenizer.json and tokenizer_config.json. A folder without the first may hold GPT-2's vocab.json
  /// and merges.txt instead. A component that is not implemented is an error that names it.
  static Tokenizer from_pretrained(const std::string& folder);

  /// Throws, with the place, unless the text is UTF-8.
  std::vector<int64_t> encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// Bytes that are not UTF-8 become U+FFFD. An id past the vocabulary gives nothing, because many models
  /// have more logits than tokens.
  std::string decode(IntArrayRef ids, const DecodeOptions& options = {}) const;

  /// One more than the largest id.
  int64_t size() const;
  /// Returns the id of a token as the vocabulary spells it.
  std::optional<int64_t> token_to_id(const std::string& token) const;
  /// These come from tokenizer_config.json.
  std::optional<int64_t> bos_token_id() const;
  std::optional<int64_t> eos_token_id() const;

  /// Whether the model has a chat template, and the format that this describes, if it is a known one.
  bool has_chat_template() const;
  std::optional<ChatFormat> chat_format() const;
  /// Returns the tokens of a chat. A message's content never becomes a special token, whatever it spells.
  std::vector<int64_t> apply_chat_template(const std::vector<Message>& messages,
                                           const ChatOptions& options = {}) const;
  /// Returns the same tokens, with labels for the assistant's answers and the tokens that end them.
  Example chat_example(const std::vector<Message>& messages, const ChatOptions& options = {}) const;

 private:
  explicit Tokenizer(std::shared_ptr<const TokenizerParts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const TokenizerParts> parts_;
};

/// Decodes tokens as they are generated. A character may span several tokens, so it holds back what is
/// incomplete.
class TextStream {
 public:
  /// `before` are the tokens that the text continues, which decide whether it starts with a space.
  explicit TextStream(Tokenizer tokenizer, const DecodeOptions& options = {}, IntArrayRef before = {});

  /// Returns the text that this token completes.
  std::string push(int64_t id);
  /// Returns whatever is still held back.
  std::string finish();

 private:
  std::string take(bool even_if_incomplete);

  Tokenizer tokenizer_;
  DecodeOptions options_;
  /// The tokens of the last text that was returned, and then the waiting ones.
  std::vector<int64_t> ids_;
  size_t returned_ids_;
};

}  // namespace tenon::lm
