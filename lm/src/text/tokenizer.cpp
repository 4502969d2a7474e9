#include <sstream>

#include "tokenizer_parts.h"
#include "unicode.h"

namespace tenon::lm {
namespace {

const Json& part_of(const Json& file, const char* name) { return Settings(file)[name]; }

Json read_object(const std::string& path) {
  return within(path, [&] { return parse_object(read_file(path)); });
}

// The tokenizer.json that GPT-2's two older files stand for.
Json from_gpt2_files(const std::string& folder) {
  const Json vocabulary = read_object(folder + "/vocab.json");
  Json merges = Json::array();
  std::istringstream lines(within(folder + "/merges.txt", [&] { return read_file(folder + "/merges.txt"); }));
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with('\r')) line.pop_back();
    const bool is_header = merges.empty() && line.find("#version") != std::string::npos;
    if (!line.empty() && !is_header) merges.push_back(line);
  }
  const Json byte_level = {{"type", "ByteLevel"}, {"add_prefix_space", false}};
  Json file = {{"pre_tokenizer", byte_level},
               {"decoder", byte_level},
               {"model", {{"vocab", vocabulary}, {"merges", merges}}}};
  if (const char* end = "<|endoftext|>"; vocabulary.contains(end))
    file["added_tokens"].push_back({{"content", end}, {"id", vocabulary[end]}, {"special", true}});
  return file;
}

// A token is given as its text, or as an object that holds it.
std::string token_in(Settings& config, const char* key) {
  return config[key].is_object() ? Settings(config[key]).text("content") : config.text(key, "");
}

void read_tokenizer_config(const std::string& folder, TokenizerParts& parts) {
  if (const std::string path = folder + "/tokenizer_config.json"; file_exists(path)) {
    const Json json = read_object(path);
    within(path, [&] {
      Settings config(json);
      parts.bos_token = token_in(config, "bos_token");
      parts.eos_token = token_in(config, "eos_token");
      // It is one template, or a list of named ones.
      for (const Json& entry : config["chat_template"]) {
        if (entry.is_string() || entry.at("name") == "default")
          parts.chat_template = entry.is_string() ? entry : entry.at("template");
      }
    });
  }
  if (const std::string path = folder + "/chat_template.jinja"; file_exists(path)) {
    parts.chat_template = within(path, [&] { return repaired(read_file(path)); });
  }
}

}  // namespace

TokenizerParts::TokenizerParts(const Json& file)
    : normalize(read_normalizer(part_of(file, "normalizer"))),
      split_words(read_pre_tokenizer(part_of(file, "pre_tokenizer"))),
      model(part_of(file, "model")),
      frame(read_post_processor(part_of(file, "post_processor"))),
      detokenize(read_decoder(part_of(file, "decoder"))),
      tokens(model.tokens()) {
  for (const Json& entry : part_of(file, "added_tokens")) {
    AddedToken token(entry);
    added_ids[token.content] = token.id;
    if (token.special) special_ids.insert(token.id);
    if (token.normalized) token.content = normalize(token.content);
    if (token.id >= std::ssize(tokens)) tokens.resize(token.id + 1);
    tokens[token.id] = token.content;
    (token.normalized ? after_normalizing : before_normalizing).add(token);
  }
}

void TokenizerParts::encode(std::string_view text, bool is_first, const IdSet& forbidden,
                            std::vector<int64_t>& ids) const {
  // Where each short word's ids first went, since most words recur.
  constexpr size_t kLongestKept = 64;
  constexpr size_t kMostKept = 1 << 17;
  std::unordered_map<std::string, std::pair<size_t, size_t>> places;
  const PieceSink add_word = [&](std::string_view word, bool /*is_first*/) {
    const auto known = word.size() <= kLongestKept ? places.find(std::string(word)) : places.end();
    if (known != places.end()) {
      for (size_t i = known->second.first; i < known->second.second; ++i) ids.push_back(ids[i]);
      return;
    }
    const size_t start = ids.size();
    model.encode(word, forbidden, ids);
    if (word.size() <= kLongestKept && places.size() < kMostKept)
      places.emplace(word, std::pair(start, ids.size()));
  };
  const auto add_token = [&](int64_t id) { ids.push_back(id); };
  before_normalizing.split(text, forbidden, add_token, [&](std::string_view raw) {
    const std::string normal = normalize(raw);
    after_normalizing.split(normal, forbidden, add_token, [&](std::string_view piece) {
      split_words(piece, is_first && raw.data() == text.data() && piece.data() == normal.data(), add_word);
    });
  });
}

std::optional<int64_t> TokenizerParts::id_of(const std::string& token) const {
  const auto added = added_ids.find(token);
  return added == added_ids.end() ? model.id_of(token) : added->second;
}

Tokenizer Tokenizer::from_pretrained(const std::string& folder) {
  const bool has_gpt2_files = !file_exists(folder + "/tokenizer.json") && file_exists(folder + "/vocab.json");
  const std::string path = folder + (has_gpt2_files ? "/merges.txt" : "/tokenizer.json");
  const Json file = has_gpt2_files ? from_gpt2_files(folder) : read_object(path);
  auto parts = within(path, [&] { return std::make_shared<TokenizerParts>(file); });
  read_tokenizer_config(folder, *parts);
  return Tokenizer(std::move(parts));
}

std::vector<int64_t> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  check_utf8(text);
  const IdSet none;
  std::vector<int64_t> ids;
  if (options.add_special_tokens) ids = parts_->frame.before;
  parts_->encode(text, /*is_first*/ true, options.split_special_tokens ? parts_->special_ids : none, ids);
  if (options.add_special_tokens)
    ids.insert(ids.end(), parts_->frame.after.begin(), parts_->frame.after.end());
  return ids;
}

std::string Tokenizer::decode(IntArrayRef ids, const DecodeOptions& options) const {
  std::vector<std::string> tokens;
  for (const int64_t id : ids) {
    TENON_CHECK(id >= 0, "decode: a token's id cannot be negative, got {}", id);
    const bool is_skipped = options.skip_special_tokens && parts_->special_ids.contains(id);
    if (!is_skipped && id < size() && !parts_->tokens[id].empty()) tokens.push_back(parts_->tokens[id]);
  }
  return parts_->detokenize(std::move(tokens));
}

int64_t Tokenizer::size() const { return std::ssize(parts_->tokens); }
std::optional<int64_t> Tokenizer::token_to_id(const std::string& token) const { return parts_->id_of(token); }
std::optional<int64_t> Tokenizer::bos_token_id() const { return parts_->id_of(parts_->bos_token); }
std::optional<int64_t> Tokenizer::eos_token_id() const { return parts_->id_of(parts_->eos_token); }

TextStream::TextStream(Tokenizer tokenizer, const DecodeOptions& options, IntArrayRef before)
    : tokenizer_(std::move(tokenizer)), options_(options), ids_(before.vec()), returned_ids_(before.size()) {}

std::string TextStream::push(int64_t id) {
  ids_.push_back(id);
  return take(/*even_if_incomplete*/ false);
}

std::string TextStream::finish() { return take(/*even_if_incomplete*/ true); }

// A token's text depends on what precedes it, so the waiting tokens are decoded behind the returned ones.
std::string TextStream::take(bool even_if_incomplete) {
  const size_t returned = tokenizer_.decode(IntArrayRef(ids_).slice(0, returned_ids_), options_).size();
  const std::string text = tokenizer_.decode(ids_, options_);
  if (text.size() <= returned || (!even_if_incomplete && text.ends_with(kReplacementCharacter))) return {};
  ids_.erase(ids_.begin(), ids_.begin() + static_cast<ptrdiff_t>(returned_ids_));
  returned_ids_ = ids_.size();
  return repaired(std::string_view(text).substr(returned));
}

}  // namespace tenon::lm
