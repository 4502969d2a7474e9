// Chats as tokens. A model's Jinja template is never run. It only shows which row of a table applies, and
// settles the details in which the models of one format differ.

#include <fmt/chrono.h>

#include "pattern.h"
#include "tokenizer_parts.h"
#include "unicode.h"

namespace tenon::lm {
namespace {

struct Format {
  ChatFormat name;
  /// The control tokens. A template that holds the first has this format.
  std::array<const char*, 3> markers;
  /// What goes before a role, between it and the content, after the content, and after that.
  const char* open;
  const char* separator;
  const char* close;
  const char* trailer;
};

constexpr Format kFormats[] = {
    {ChatFormat::ChatML, {"<|im_start|>", "<|im_end|>", ""}, "<|im_start|>", "\n", "<|im_end|>", "\n"},
    {ChatFormat::Granite,
     {"<|start_of_role|>", "<|end_of_role|>", "<|end_of_text|>"},
     "<|start_of_role|>",
     "<|end_of_role|>",
     "<|end_of_text|>",
     "\n"},
    {ChatFormat::Llama3,
     {"<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"},
     "<|start_header_id|>",
     "<|end_header_id|>\n\n",
     "<|eot_id|>",
     ""},
    // It has no role names; see write_mistral.
    {ChatFormat::Mistral, {"[INST]", "[/INST]", ""}, "", "", "", ""},
};

std::string trimmed(std::string_view text) {
  return std::string(without_leading_space(without_trailing_space(text)));
}

// Collects the tokens of a chat. The text between two control tokens is encoded in one piece, as it is when a
// template renders the chat to a string, but with the control tokens forbidden.
class ChatWriter {
 public:
  ChatWriter(const TokenizerParts& parts, const Format& format)
      : parts_(parts), controls_(parts.special_ids) {
    std::vector<std::string> markers(format.markers.begin(), format.markers.end());
    markers.insert(markers.end(), {parts.bos_token, parts.eos_token});
    for (const std::string& marker : markers) {
      // The first Mistral models spell their markers as ordinary text.
      if (!parts.added_ids.contains(marker)) continue;
      controls_.insert(parts.added_ids.at(marker));
      markers_.add(AddedToken({{"content", marker}, {"id", parts.added_ids.at(marker)}}));
    }
    // A token such as Qwen's <think> is not special, and only the assistant may write it.
    not_for_users_ = controls_;
    for (const auto& [token, id] : parts.added_ids) {
      if (token.starts_with('<') && template_has(token)) not_for_users_.insert(id);
    }
  }

  bool template_has(std::string_view text) const {
    return parts_.chat_template.find(text) != std::string::npos;
  }
  const TokenizerParts& parts() const { return parts_; }

  /// Adds text of the format, whose markers become control tokens.
  void markup(std::string_view text) {
    const auto add_control = [&](int64_t id) {
      end_text();
      example_.tokens.push_back(id);
    };
    markers_.split(text, {}, add_control, [&](std::string_view plain) { waiting_ += plain; });
  }

  /// Adds a message's content, and the markup that closes it. Both get labels if it `is_answer`.
  void content(std::string_view text, std::string_view close, bool is_answer) {
    if (!is_answer) {
      waiting_ += text;
      holds_users_text_ = true;
      return markup(close);
    }
    // The answer starts where the tokens depart from those of the chat so far.
    std::vector<int64_t> opening;
    parts_.encode(waiting_, example_.tokens.empty(), controls_, opening);
    const auto known = std::ssize(example_.tokens);
    waiting_ += text;
    markup(close);
    end_text();
    const auto start =
        std::mismatch(opening.begin(), opening.end(), example_.tokens.begin() + known, example_.tokens.end())
            .second;
    example_.labels.resize(start - example_.tokens.begin(), kIgnoredLabel);
    example_.labels.insert(example_.labels.end(), start, example_.tokens.end());
  }

  Example finish() {
    end_text();
    example_.labels.resize(example_.tokens.size(), kIgnoredLabel);
    return std::move(example_);
  }

 private:
  void end_text() {
    const IdSet& forbidden = std::exchange(holds_users_text_, false) ? not_for_users_ : controls_;
    parts_.encode(std::exchange(waiting_, ""), example_.tokens.empty(), forbidden, example_.tokens);
  }

  const TokenizerParts& parts_;
  IdSet controls_;
  IdSet not_for_users_;
  TokenFinder markers_;
  std::string waiting_;
  bool holds_users_text_ = false;
  Example example_;
};

// The system message as the model's template would write it, given the chat's own.
std::optional<std::string> system_message(const ChatWriter& writer, ChatFormat format,
                                          std::optional<std::string> given, std::time_t time) {
  std::tm date{};
  localtime_r(&time, &date);
  if (format == ChatFormat::Llama3 && writer.template_has("Cutting Knowledge Date")) {
    const std::string today =
        writer.template_has("strftime_now") ? fmt::format("{:%d %b %Y}", date) : "26 Jul 2024";
    return "Cutting Knowledge Date: December 2023\nToday Date: " + today + "\n\n" + given.value_or("");
  }
  if (given) return given;
  if (format == ChatFormat::Granite && writer.template_has("Knowledge Cutoff Date")) {
    return fmt::format(
        "Knowledge Cutoff Date: April 2024.\nToday's Date: {:%B %d, %Y}.\nYou are Granite, developed by IBM. "
        "You are a helpful AI assistant.",
        date);
  }
  // It is a default only if the template has it within one string literal.
  static const Pattern literal_message(
      R"(<\|im_start\|>system(?:\\n|\r?\n)\K(?:[^'"\\<]|\\.|(?<=\w)'(?=\w))+(?=<\|im_end\|>))");
  const auto found =
      format == ChatFormat::ChatML ? literal_message.find(writer.parts().chat_template) : std::nullopt;
  if (!found) return std::nullopt;
  std::string message;
  for (size_t i = 0; i < found->size(); ++i) {
    const bool is_escape = (*found)[i] == '\\';
    if (is_escape) ++i;
    message += is_escape && (*found)[i] == 'n' ? '\n' : (*found)[i];
  }
  return message;
}

// A reasoning model's template drops the thoughts from earlier answers. Qwen3's also gives the last answer a
// block of thoughts, even an empty one.
void settle_thoughts(const ChatWriter& writer, std::vector<Message>& messages) {
  constexpr std::string_view kOpen = "<think>";
  constexpr std::string_view kClose = "</think>";
  if (!writer.template_has(kClose)) return;
  static const Pattern leading_lines(R"(\A\n+)");
  static const Pattern outer_lines(R"(\A\n+|\n+\z)");
  for (Message& message : messages) {
    const bool is_last = &message == &messages.back();
    if (message.role != "assistant" || (is_last && !writer.template_has("reasoning_content"))) continue;
    std::string thoughts;
    if (const size_t end = message.content.rfind(kClose); end != std::string::npos) {
      thoughts = message.content.substr(0, message.content.find(kClose));
      if (const size_t start = thoughts.rfind(kOpen); start != std::string::npos)
        thoughts.erase(0, start + kOpen.size());
      message.content = leading_lines.replace(message.content.substr(end + kClose.size()), "");
    }
    if (is_last)
      message.content = fmt::format("{}\n{}\n{}\n\n{}", kOpen, outer_lines.replace(thoughts, ""), kClose,
                                    leading_lines.replace(message.content, ""));
  }
}

void write_turns(ChatWriter& writer, const Format& format, std::vector<Message> messages,
                 const ChatOptions& options) {
  for (const char* marker : format.markers) {
    TENON_CHECK(*marker == '\0' || writer.parts().added_ids.contains(marker),
                "this chat format needs the token {}, which the tokenizer lacks", marker);
  }
  if (format.name == ChatFormat::Llama3) {
    for (Message& message : messages) message.content = trimmed(message.content);
  }
  settle_thoughts(writer, messages);
  const bool has_system = messages[0].role == "system";
  if (const auto system =
          system_message(writer, format.name, has_system ? std::optional(messages[0].content) : std::nullopt,
                         options.time.value_or(std::time(nullptr)))) {
    if (!has_system) messages.insert(messages.begin(), {"system", ""});
    messages[0].content = *system;
  }
  if (format.name == ChatFormat::Llama3 || writer.template_has("bos_token"))
    writer.markup(writer.parts().bos_token);
  for (const Message& message : messages) {
    writer.markup(format.open + message.role + format.separator);
    writer.content(message.content, format.close, message.role == "assistant");
    writer.markup(format.trailer);
  }
  if (!options.add_generation_prompt) return;
  writer.markup(std::string(format.open) + "assistant" + format.separator);
  if (writer.template_has(R"(assistant\n<think>\n)")) writer.markup("<think>\n");
}

// Mistral's versions differ in their spaces, and in whether the system message joins the first or the last
// question.
void write_mistral(ChatWriter& writer, std::span<const Message> messages) {
  const auto space_if = [&](std::string_view text) { return writer.template_has(text) ? " " : ""; };
  const bool has_spaces = writer.template_has("[INST] ");
  const bool trims_answers = writer.template_has("|trim");
  const bool answers_with_space =
      writer.template_has("' ' + message['content']") || writer.template_has("\" \" + message[\"content\"]");
  TENON_CHECK(writer.parts().added_ids.contains(writer.parts().eos_token),
              "Mistral's chat format needs an eos_token, which tokenizer_config.json does not name");
  std::string system;
  if (messages[0].role == "system") {
    system = messages[0].content + "\n\n";
    messages = messages.subspan(1);
  }
  TENON_CHECK(!messages.empty(), "Mistral's chat format needs a message of the user after the system's");
  const size_t with_system =
      writer.template_has("loop.last and system_message") ? (messages.size() - 1) / 2 * 2 : 0;
  writer.markup(writer.parts().bos_token);
  for (size_t i = 0; i < messages.size(); ++i) {
    TENON_CHECK(messages[i].role == (i % 2 == 0 ? "user" : "assistant"),
                "in Mistral's chat format, the user and the assistant must take turns, and the user starts");
    if (i % 2 == 0) {
      writer.markup(fmt::format("{}[INST]{}", space_if(" [INST]"), has_spaces ? " " : ""));
      writer.content((i == with_system ? system : "") + messages[i].content,
                     fmt::format("{}[/INST]", space_if(" [/INST]")), false);
    } else {
      writer.content((answers_with_space ? " " : "") +
                         (trims_answers ? trimmed(messages[i].content) : messages[i].content),
                     writer.parts().eos_token, true);
    }
  }
}

}  // namespace

bool Tokenizer::has_chat_template() const { return !parts_->chat_template.empty(); }

std::optional<ChatFormat> Tokenizer::chat_format() const {
  const std::string& text = parts_->chat_template;
  // Llama 2 and the newest Mistral models share a marker with Mistral's format, but not its system message.
  if (text.find("<<SYS>>") != std::string::npos || text.find("[SYSTEM_PROMPT]") != std::string::npos)
    return std::nullopt;
  for (const Format& format : kFormats) {
    if (text.find(format.markers[0]) != std::string::npos) return format.name;
  }
  return std::nullopt;
}

Example Tokenizer::chat_example(const std::vector<Message>& messages, const ChatOptions& options) const {
  const std::optional<ChatFormat> name = options.format ? options.format : chat_format();
  TENON_CHECK(name,
              "the model has {}; choose one of the chat formats ChatML, Granite, Llama 3 and Mistral, or use "
              "plain text",
              has_chat_template() ? "a chat template that is not implemented" : "no chat template");
  TENON_CHECK(!messages.empty(), "a chat needs at least one message");
  for (size_t i = 0; i < messages.size(); ++i) {
    const std::string& role = messages[i].role;
    TENON_CHECK(role == "system" || role == "user" || role == "assistant",
                "message {} has the role '{}', but the roles are system, user and assistant", i + 1, role);
    within(fmt::format("message {}", i + 1), [&] { check_utf8(messages[i].content); });
  }
  const Format& format = *std::ranges::find(kFormats, *name, &Format::name);
  ChatWriter writer(*parts_, format);
  *name == ChatFormat::Mistral ? write_mistral(writer, messages)
                               : write_turns(writer, format, messages, options);
  return writer.finish();
}

std::vector<int64_t> Tokenizer::apply_chat_template(const std::vector<Message>& messages,
                                                    const ChatOptions& options) const {
  return chat_example(messages, options).tokens;
}

}  // namespace tenon::lm
