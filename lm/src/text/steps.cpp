#include "steps.h"

#include <array>
#include <charconv>

#include "bpe.h"
#include "pattern.h"
#include "unicode.h"

namespace tenon::lm {
namespace {

using Tokens = std::vector<std::string>;

constexpr const char* kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
// The Digits component follows Rust's own tables, which have the digits of Unicode 17 too.
constexpr const char* kDigit = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";

// Calls `read(settings, type)` for each component of a Sequence, whose list is under `list_key`, or for a
// lone component.
void for_each_component(const Json& component, const char* list_key,
                        const std::function<void(Settings&, const std::string&)>& read) {
  if (component.is_null()) return;
  Settings settings(component);
  const std::string type = settings.text("type");
  if (type != "Sequence") return read(settings, type);
  for (const Json& inner : settings[list_key]) for_each_component(inner, list_key, read);
}

Pattern pattern_in(Settings& component) {
  Settings pattern(component["pattern"]);
  return pattern.has("String") ? Pattern(pattern.text("String"), /*literal*/ true)
                               : Pattern(pattern.text("Regex"));
}

// A byte-level vocabulary spells each byte as a visible character: itself in Latin-1, or else the next free
// one from U+0100.
struct ByteAlphabet {
  ByteAlphabet() {
    int32_t next_free = 0x100;
    for (int byte = 0; byte < 256; ++byte) {
      const bool is_visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      const int32_t code = is_visible ? byte : next_free++;
      spellings[byte] = to_utf8(code);
      bytes[code] = static_cast<char>(byte);
    }
  }

  std::string spelt(std::string_view text) const {
    std::string token;
    for (const char byte : text) token += spellings[static_cast<uint8_t>(byte)];
    return token;
  }

  // An added token may have characters from outside the alphabet, and then stands for its own text.
  std::string bytes_of(const std::string& token) const {
    std::string text;
    for (size_t at = 0; at < token.size();) {
      const Character next = first_character(std::string_view(token).substr(at));
      const auto found = bytes.find(next.code);
      if (found == bytes.end()) return token;
      text += found->second;
      at += next.length;
    }
    return text;
  }

  std::array<std::string, 256> spellings;
  std::unordered_map<int32_t, char> bytes;
};

// Keeps the matches, the parts between them, or both, each as a piece of its own.
PreTokenizer splitting_at(const Pattern& pattern, bool keeps_matches = true, bool keeps_rest = true) {
  return [=](std::string_view piece, bool is_first, const PieceSink& sink) {
    pattern.split(piece, [&](std::string_view part, bool is_match) {
      if (is_match ? keeps_matches : keeps_rest) sink(part, is_first && part.data() == piece.data());
    });
  };
}

// SentencePiece's spelling of a space, and where it also starts a text.
struct Metaspace {
  explicit Metaspace(Settings& component)
      : mark(component.text("replacement")),
        scheme(component.flag("add_prefix_space", true) ? component.text("prepend_scheme", "always")
                                                        : "never") {}

  std::string mark;
  std::string scheme;
};

void add_pre_tokenizer(Settings& component, const std::string& type, std::vector<PreTokenizer>& steps) {
  if (type == "Digits") {
    steps.push_back(
        splitting_at(Pattern(std::string(kDigit) + (component.flag("individual_digits") ? "" : "+"))));
  } else if (type == "Split") {
    const bool removes = component["behavior"] == "Removed";
    if (!removes) component.require("behavior", "Isolated");
    const bool inverts = component.flag("invert");
    steps.push_back(splitting_at(pattern_in(component), !removes || inverts, !removes || !inverts));
  } else if (type == "ByteLevel") {
    if (component.flag("add_prefix_space", true)) {
      steps.emplace_back([](std::string_view piece, bool is_first, const PieceSink& sink) {
        sink((piece.starts_with(' ') ? "" : " ") + std::string(piece), is_first);
      });
    }
    if (component.flag("use_regex", true)) steps.push_back(splitting_at(Pattern(kGpt2Words)));
    steps.emplace_back(
        [alphabet = ByteAlphabet()](std::string_view piece, bool is_first, const PieceSink& sink) {
          sink(alphabet.spelt(piece), is_first);
        });
  } else {
    TENON_CHECK(type == "Metaspace", "the pre-tokenizer '{}' is not implemented", type);
    const Metaspace space(component);
    steps.emplace_back(
        [space, spaces = Pattern(" ", true)](std::string_view piece, bool is_first, const PieceSink& sink) {
          const std::string marked = spaces.replace(piece, space.mark);
          const bool prepends = space.scheme == "always" || (space.scheme == "first" && is_first);
          sink(prepends && !marked.starts_with(space.mark) ? space.mark + marked : marked, is_first);
        });
    if (component.flag("split", true))
      steps.push_back(splitting_at(Pattern(fmt::format(R"(\Q{0}\E[^\Q{0}\E]*)", space.mark))));
  }
}

void run_steps(std::span<const PreTokenizer> steps, std::string_view piece, bool is_first,
               const PieceSink& sink) {
  if (steps.empty()) return sink(piece, is_first);
  steps[0](piece, is_first, [&](std::string_view part, bool part_is_first) {
    run_steps(steps.subspan(1), part, part_is_first, sink);
  });
}

std::string joined(const Tokens& tokens) { return fmt::to_string(fmt::join(tokens, "")); }

// Joins each run of tokens such as "<0xE2>" into its text. If that is not UTF-8, each byte becomes U+FFFD.
void join_byte_tokens(Tokens& tokens) {
  Tokens result;
  std::string bytes;
  const auto end_run = [&] {
    if (find_invalid(bytes) != std::string::npos) {
      result.insert(result.end(), bytes.size(), std::string(kReplacementCharacter));
    } else if (!bytes.empty()) {
      result.push_back(bytes);
    }
    bytes.clear();
  };
  for (std::string& token : tokens) {
    uint8_t byte = 0;
    if (token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
        std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5]) {
      bytes += static_cast<char>(byte);
    } else {
      end_run();
      result.push_back(std::move(token));
    }
  }
  end_run();
  tokens = std::move(result);
}

std::function<void(Tokens&)> decoder_step(Settings& component, const std::string& type) {
  if (type == "ByteFallback") return join_byte_tokens;
  if (type == "Fuse") return [](Tokens& tokens) { tokens = {joined(tokens)}; };
  if (type == "ByteLevel") {
    return [alphabet = ByteAlphabet()](Tokens& tokens) {
      for (std::string& token : tokens) token = alphabet.bytes_of(token);
      tokens = {repaired(joined(tokens))};
    };
  }
  if (type == "Replace") {
    return [pattern = pattern_in(component), content = component.text("content")](Tokens& tokens) {
      for (std::string& token : tokens) token = pattern.replace(token, content);
    };
  }
  if (type == "Strip") {
    component.require("stop", 0);
    return [content = component.text("content"), most = component.size("start", 0, 0)](Tokens& tokens) {
      for (std::string& token : tokens) {
        for (int64_t i = 0; i < most && token.starts_with(content); ++i) token.erase(0, content.size());
      }
    };
  }
  TENON_CHECK(type == "Metaspace", "the decoder '{}' is not implemented", type);
  const Metaspace space(component);
  return [marks = Pattern(space.mark, true), prepends = space.scheme != "never"](Tokens& tokens) {
    for (size_t i = 0; i < tokens.size(); ++i)
      tokens[i] = marks.replace(tokens[i], i == 0 && prepends ? "" : " ");
  };
}

}  // namespace

Normalizer read_normalizer(const Json& component) {
  std::vector<Normalizer> steps;
  for_each_component(component, "normalizers", [&](Settings& settings, const std::string& type) {
    if (type == "NFC") {
      steps.emplace_back(to_nfc);
    } else if (type == "Prepend") {
      steps.emplace_back([start = settings.text("prepend")](std::string_view text) {
        return text.empty() ? "" : start + std::string(text);
      });
    } else {
      TENON_CHECK(type == "Replace", "the normalizer '{}' is not implemented", type);
      steps.emplace_back([pattern = pattern_in(settings), content = settings.text("content")](
                             std::string_view text) { return pattern.replace(text, content); });
    }
  });
  return [steps](std::string_view given) {
    std::string text(given);
    for (const Normalizer& step : steps) text = step(text);
    return text;
  };
}

PreTokenizer read_pre_tokenizer(const Json& component) {
  std::vector<PreTokenizer> steps;
  for_each_component(component, "pretokenizers", [&](Settings& settings, const std::string& type) {
    add_pre_tokenizer(settings, type, steps);
  });
  return [steps](std::string_view piece, bool is_first, const PieceSink& sink) {
    run_steps(steps, piece, is_first, sink);
  };
}

Frame read_post_processor(const Json& component) {
  Frame frame;
  for_each_component(component, "processors", [&](Settings& settings, const std::string& type) {
    // ByteLevel only adjusts the offsets of tokens.
    if (type == "ByteLevel") return;
    TENON_CHECK(type == "TemplateProcessing", "the post-processor '{}' is not implemented", type);
    std::vector<int64_t>* side = &frame.before;
    for (const Json& item : settings["single"]) {
      if (item.contains("Sequence")) {
        side = &frame.after;
        continue;
      }
      const std::string name = item.at("SpecialToken").at("id");
      for (const Json& id : settings["special_tokens"].at(name).at("ids"))
        side->push_back(checked_id(id, name));
    }
  });
  return frame;
}

Detokenizer read_decoder(const Json& component) {
  if (component.is_null()) return [](const Tokens& tokens) { return fmt::to_string(fmt::join(tokens, " ")); };
  std::vector<std::function<void(Tokens&)>> steps;
  for_each_component(component, "decoders", [&](Settings& settings, const std::string& type) {
    steps.push_back(decoder_step(settings, type));
  });
  return [steps](Tokens tokens) {
    for (const auto& step : steps) step(tokens);
    return joined(tokens);
  };
}

}  // namespace tenon::lm
