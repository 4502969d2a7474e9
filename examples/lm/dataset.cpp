#include "dataset.h"

#include <iconv.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "model_folder.h"

namespace {

namespace lm = tenon::lm;
using nlohmann::json;

constexpr int64_t kWindowTokens = 256;
constexpr int64_t kLongestExample = 4096;
// Some chat formats tell the date. Training takes a fixed one, noon on 15 January 2025, so that a run repeats
// on any day.
constexpr std::time_t kTrainingTime = 1'736'942'400;

// The file as UTF-8, without a byte order mark, and with plain line ends.
std::string read_text(const std::string& path) {
  std::string bytes = read_file(path);
  const bool is_utf16 = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data() + (bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  char* to = text.data();
  size_t unread = bytes.data() + bytes.size() - from;
  size_t room = text.size();
  iconv_t decoder = iconv_open("UTF-8", is_utf16 ? "UTF-16" : "UTF-8");
  iconv(decoder, &from, &unread, &to, &room);
  iconv_close(decoder);
  text.resize(std::min<size_t>(to - text.data(), std::strlen(text.c_str())));
  TENON_CHECK(unread == 0 && text.data() + text.size() == to,
              "{}, line {}: this is not {} text; save the file as UTF-8", path,
              std::ranges::count(text, '\n') + 1, is_utf16 ? "UTF-16" : "UTF-8");

  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') plain += text[i] == '\r' ? '\n' : text[i];
  }
  return plain;
}

bool holds_json_lines(const std::string& path, const std::string& text) {
  std::string extension = std::filesystem::path(path).extension();
  std::ranges::transform(extension, extension.begin(), [](unsigned char c) { return std::tolower(c); });
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return true;
  const size_t start = std::min(text.find_first_not_of(" \t\n"), text.size());
  return json::parse(text.substr(start, text.find('\n', start) - start), nullptr, /*allow_exceptions*/ false)
      .is_object();
}

std::string string_in(const json& object, const char* key) {
  TENON_CHECK(object.contains(key), "'{}' is missing", key);
  TENON_CHECK(object[key].is_string(), "'{}' must be a string, not {}", key, object[key].type_name());
  return object[key];
}

std::vector<lm::Message> messages_in(const json& list) {
  TENON_CHECK(list.is_array(), "the messages must be a list of objects with a 'role' and a 'content'");
  std::vector<lm::Message> messages;
  for (const json& message : list) {
    TENON_CHECK(message.is_object(), "a message must be an object with a 'role' and a 'content'");
    for (const char* key : {"tool_calls", "function_call"})
      TENON_CHECK(message.value(key, json()).empty(), "a message has '{}', and tools are not implemented",
                  key);
    TENON_CHECK(message.value("weight", json(1)) == 1, "a message has a 'weight', which is not implemented");
    messages.push_back({string_in(message, "role"), string_in(message, "content")});
    if (message.value("reasoning_content", json()).is_string())
      messages.back().content.insert(
          0, "<think>\n" + string_in(message, "reasoning_content") + "\n</think>\n\n");
  }
  return messages;
}

class LineReader {
 public:
  LineReader(const lm::Tokenizer& tokenizer, const Flags& flags) : tokenizer_(tokenizer), flags_(flags) {}

  lm::Example example_of(const json& line) const {
    TENON_CHECK(line.is_object(), "each line must hold one JSON object, not {}", line.type_name());
    for (const char* key : {"tools", "functions"})
      TENON_CHECK(line.value(key, json()).empty(), "the object has '{}', and tools are not implemented", key);
    const bool has_system = !line.value("system", json()).is_null();
    const std::optional<std::string> system = has_system ? string_in(line, "system") : flags_.system;
    if (line.contains("messages")) return chat(messages_in(line["messages"]), system);
    TENON_CHECK(!has_system || (uses_chat(tokenizer_, flags_) && line.contains("prompt")),
                "the object has a 'system' message, but it is not read as a chat");
    if (line.contains("prompt") || line.contains("completion")) {
      const std::string prompt = string_in(line, "prompt");
      const std::string completion = string_in(line, "completion");
      return uses_chat(tokenizer_, flags_) ? chat({{"user", prompt}, {"assistant", completion}}, system)
                                           : plain(prompt, completion);
    }
    TENON_CHECK(line.contains("text"),
                "the object needs 'messages', or 'prompt' and 'completion', or 'text'");
    return plain("", string_in(line, "text"));
  }

 private:
  lm::Example chat(std::vector<lm::Message> messages, const std::optional<std::string>& system) const {
    if (system && !messages.empty() && messages[0].role != "system")
      messages.insert(messages.begin(), {"system", *system});
    return tokenizer_.chat_example(messages, {.format = flags_.chat_format, .time = kTrainingTime});
  }

  // A token that spans the end of the prompt belongs to the completion.
  lm::Example plain(const std::string& prompt, const std::string& completion) const {
    const std::vector<int64_t> opening = tokenizer_.encode(prompt, {.split_special_tokens = true});
    lm::Example example{tokenizer_.encode(prompt + completion, {.split_special_tokens = true}), {}};
    if (tokenizer_.eos_token_id()) example.tokens.push_back(*tokenizer_.eos_token_id());
    example.labels = example.tokens;
    std::fill(example.labels.begin(), std::ranges::mismatch(opening, example.labels).in2, lm::kIgnoredLabel);
    return example;
  }

  const lm::Tokenizer& tokenizer_;
  const Flags& flags_;
};

std::vector<lm::Example> read_lines(const std::string& path, std::string_view text, const LineReader& reader,
                                    int64_t longest) {
  std::vector<lm::Example> examples;
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.find_first_not_of(" \t") == std::string_view::npos) continue;
    try {
      const lm::Example& example = examples.emplace_back(reader.example_of(json::parse(line)));
      TENON_CHECK(example.targets() > 0, "there is no answer to learn from");
      TENON_CHECK(std::ssize(example.tokens) <= longest,
                  "the example has {} tokens, but the limit is {}; shorten it, or raise --context",
                  example.tokens.size(), longest);
    } catch (const json::parse_error& error) {
      TENON_FAIL("{}, line {}: the JSON is malformed at byte {}; each line must hold one whole object", path,
                 number, error.byte);
    } catch (const std::exception& error) {
      TENON_FAIL("{}, line {}: {}", path, number, error.what());
    }
  }
  return examples;
}

// Each window starts as a text does, such as with `<s>`.
std::vector<lm::Example> cut_into_windows(const std::string& text, const lm::Tokenizer& tokenizer,
                                          int64_t length) {
  const std::vector<int64_t> opening = tokenizer.encode("");
  const std::vector<int64_t> tokens = tokenizer.encode(text, {.add_special_tokens = false});
  const int64_t step = std::max<int64_t>(length - std::ssize(opening), 1);
  std::vector<lm::Example> windows;
  for (int64_t first = 0; first < std::ssize(tokens); first += step) {
    std::vector<int64_t> window = opening;
    window.insert(window.end(), tokens.begin() + first,
                  tokens.begin() + std::min(first + step, std::ssize(tokens)));
    if (window.size() > 1) windows.push_back({window, window});
  }
  return windows;
}

}  // namespace

Dataset read_dataset(const std::string& path, const lm::Tokenizer& tokenizer, const lm::Config& config,
                     const Flags& flags) {
  const int64_t positions = config.max_position_embeddings;
  TENON_CHECK(flags.context <= positions, "--context {} exceeds the model's {} positions", flags.context,
              positions);
  const std::string text = read_text(path);
  const bool is_plain_text = !holds_json_lines(path, text);
  const int64_t context = flags.context > 0
                              ? flags.context
                              : std::min(is_plain_text ? kWindowTokens : kLongestExample, positions);
  Dataset data{is_plain_text ? cut_into_windows(text, tokenizer, context)
                             : read_lines(path, text, {tokenizer, flags}, context),
               is_plain_text};
  TENON_CHECK(!data.examples.empty(), "{} holds nothing to learn from or to measure", path);
  return data;
}

int64_t targets_in(const std::vector<lm::Example>& examples) {
  int64_t count = 0;
  for (const lm::Example& example : examples) count += example.targets();
  return count;
}
