#include "tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <filesystem>
#include <memory>
#include <queue>
#include <sstream>

#include "model_folder.h"

namespace {

constexpr std::string_view kEndOfText = "<|endoftext|>";
// Hugging Face's tokenizers know Unicode 16, and PCRE2 10.40 knows only 14. These are what was added between.
constexpr const char* kNewLetters =
    R"(\x{1C89}-\x{1C8A}\x{A7CB}-\x{A7CD}\x{A7DA}-\x{A7DC}\x{105C0}-\x{105F3}\x{10D4A}-\x{10D65})"
    R"(\x{10D6F}-\x{10D85}\x{10EC2}-\x{10EC4}\x{1123F}-\x{11240}\x{11380}-\x{11389}\x{1138B}\x{1138E})"
    R"(\x{11390}-\x{113B5}\x{113B7}\x{113D1}\x{113D3}\x{11BC0}-\x{11BE0}\x{11F02}\x{11F04}-\x{11F10})"
    R"(\x{11F12}-\x{11F33}\x{1342F}\x{13441}-\x{13446}\x{13460}-\x{143FA}\x{16100}-\x{1611D})"
    R"(\x{16D40}-\x{16D6C}\x{18CFF}\x{1B132}\x{1B155}\x{1DF25}-\x{1DF2A}\x{1E030}-\x{1E06D})"
    R"(\x{1E4D0}-\x{1E4EB}\x{1E5D0}-\x{1E5ED}\x{1E5F0}\x{2B739}\x{2EBF0}-\x{2EE5D}\x{31350}-\x{323AF})";
constexpr const char* kNewDigits =
    R"(\x{10D40}-\x{10D49}\x{116D0}-\x{116E3}\x{11BF0}-\x{11BF9}\x{11F50}-\x{11F59}\x{16130}-\x{16139})"
    R"(\x{16D70}-\x{16D79}\x{1CCF0}-\x{1CCF9}\x{1D2C0}-\x{1D2D3}\x{1E4F0}-\x{1E4F9}\x{1E5F1}-\x{1E5FA})";

// GPT-2's rule for words. PCRE2's own \s takes one more character than Unicode's White_Space.
std::string word_pattern() {
  const std::string letters = std::string(R"(\p{L})") + kNewLetters;
  const std::string digits = std::string(R"(\p{N})") + kNewDigits;
  return "'s|'t|'re|'ve|'m|'ll|'d| ?[" + letters + "]+| ?[" + digits + "]+| ?[^" + letters + digits +
         R"(\p{White_Space}]+|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+)";
}

// The files spell each byte as a visible character: itself in Latin-1, or else the next free one from U+0100.
std::array<std::string, 256> byte_spellings() {
  std::array<std::string, 256> spellings;
  int next_free = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    const int code = visible ? byte : next_free++;
    spellings[byte] = code < 0x80 ? std::string{static_cast<char>(code)}
                                  : std::string{static_cast<char>(0xC0 | code >> 6),
                                                static_cast<char>(0x80 | (code & 0x3F))};
  }
  return spellings;
}

class WordSplitter {
 public:
  WordSplitter() {
    const std::string pattern = word_pattern();
    int error = 0;
    PCRE2_SIZE where = 0;
    code_.reset(pcre2_compile(bytes_of(pattern), pattern.size(), PCRE2_UTF, &error, &where, nullptr));
    TENON_CHECK(code_, "the tokenizer needs PCRE2 10.40 or later, with Unicode");
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
  }

  /// `offset` is the place of `text` in the whole, for the message.
  template <class Visit>
  void split(std::string_view text, size_t offset, const Visit& visit) const {
    for (size_t start = 0; start < text.size();) {
      // The first call checks all of the text.
      const int status = pcre2_match(code_.get(), bytes_of(text), text.size(), start,
                                     start > 0 ? PCRE2_NO_UTF_CHECK : 0, match_.get(), nullptr);
      TENON_CHECK(status > PCRE2_ERROR_UTF8_ERR1 || status < PCRE2_ERROR_UTF8_ERR21,
                  "it is not UTF-8 at byte {}; convert it, for example with iconv",
                  offset + pcre2_get_startchar(match_.get()));
      TENON_CHECK(status > 0, "PCRE2 failed with error {} at byte {}", status, offset + start);
      const size_t end = pcre2_get_ovector_pointer(match_.get())[1];
      visit(text.substr(start, end - start));
      start = end;
    }
  }

 private:
  static PCRE2_SPTR bytes_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

  std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> code_{nullptr, pcre2_code_free};
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match_{pcre2_match_data_create(1, nullptr),
                                                                        pcre2_match_data_free};
};

}  // namespace

Tokenizer::Tokenizer(const std::string& folder) {
  using Json = nlohmann::json;
  if (!std::filesystem::exists(folder + "/vocab.json") &&
      std::filesystem::exists(folder + "/tokenizer.json")) {
    read_json(folder + "/tokenizer.json", [&](const Json& json) {
      set_vocabulary(json.at("model").at("vocab").get<std::map<std::string, int64_t>>());
      for (const Json& merge : json.at("model").at("merges")) {
        merge.is_string() ? add_merge(merge) : add_merge(merge.at(0), merge.at(1));
      }
    });
    return;
  }
  read_json(folder + "/vocab.json",
            [&](const Json& json) { set_vocabulary(json.get<std::map<std::string, int64_t>>()); });
  std::istringstream lines(read_file(folder + "/merges.txt"));
  try {
    for (std::string line; std::getline(lines, line);) {
      if (line.ends_with('\r')) line.pop_back();
      if (!line.empty() && !line.starts_with("#version")) add_merge(line);
    }
  } catch (const tenon::Error& error) {
    TENON_FAIL("{}/merges.txt: {}", folder, error.what());
  }
}

void Tokenizer::set_vocabulary(const std::map<std::string, int64_t>& spelt) {
  ids_.insert(spelt.begin(), spelt.end());
  const std::array<std::string, 256> spellings = byte_spellings();
  std::unordered_map<std::string_view, char> bytes;
  for (int byte = 0; byte < 256; ++byte) {
    bytes[spellings[byte]] = static_cast<char>(byte);
    byte_ids_[byte] = id_of(spellings[byte]);
  }
  end_of_text_ = id_of(std::string(kEndOfText));
  texts_.resize(spelt.size());
  for (const auto& [token, id] : spelt) {
    TENON_CHECK(id >= 0 && id < size() && texts_[id].empty(), "the id {} of '{}' is taken or out of range",
                id, token);
    for (std::string_view rest = token; !rest.empty();) {
      const auto found = bytes.find(rest.substr(0, bytes.contains(rest.substr(0, 1)) ? 1 : 2));
      TENON_CHECK(found != bytes.end(), "the token '{}' is not spelt as GPT-2's are", token);
      texts_[id] += found->second;
      rest.remove_prefix(found->first.size());
    }
  }
}

int64_t Tokenizer::id_of(const std::string& spelt) const {
  const auto found = ids_.find(spelt);
  TENON_CHECK(found != ids_.end(), "the vocabulary has no token '{}'", spelt);
  return found->second;
}

void Tokenizer::add_merge(const std::string& left, const std::string& right) {
  merges_.emplace(id_of(left) * size() + id_of(right), Merge{std::ssize(merges_), id_of(left + right)});
}

void Tokenizer::add_merge(const std::string& line) {
  const size_t space = line.find(' ');
  TENON_CHECK(space != std::string::npos, "the merge '{}' is not two tokens", line);
  add_merge(line.substr(0, space), line.substr(space + 1));
}

// Merges the pair of the lowest rank, the leftmost among equals, until none is left. The queue keeps a word
// of a million letters from taking hours.
void Tokenizer::encode_word(std::string_view word, std::vector<int64_t>& ids) const {
  constexpr int64_t kGone = -1;
  struct Symbol {
    int64_t id;
    int64_t previous;
    int64_t next;
  };
  const int64_t end = std::ssize(word);
  std::vector<Symbol> symbols;
  symbols.reserve(end);
  for (int64_t i = 0; i < end; ++i)
    symbols.push_back({byte_ids_[static_cast<uint8_t>(word[i])], i - 1, i + 1});

  const auto merge_at = [&](int64_t i) -> const Merge* {
    if (i < 0 || symbols[i].id == kGone || symbols[i].next == end) return nullptr;
    const auto found = merges_.find(symbols[i].id * size() + symbols[symbols[i].next].id);
    return found == merges_.end() ? nullptr : &found->second;
  };
  using Candidate = std::pair<int64_t, int64_t>;  // a rank and a place
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
  const auto consider = [&](int64_t i) {
    if (const Merge* merge = merge_at(i)) queue.emplace(merge->rank, i);
  };
  for (int64_t i = 0; i < end; ++i) consider(i);
  while (!queue.empty()) {
    const auto [rank, i] = queue.top();
    queue.pop();
    const Merge* merge = merge_at(i);
    if (merge == nullptr || merge->rank != rank) continue;  // a neighbour has changed since
    Symbol& right = symbols[symbols[i].next];
    right.id = kGone;
    symbols[i].id = merge->id;
    symbols[i].next = right.next;
    if (right.next != end) symbols[right.next].previous = i;
    consider(symbols[i].previous);
    consider(i);
  }
  for (int64_t i = 0; i < end; i = symbols[i].next) ids.push_back(symbols[i].id);
}

std::vector<int64_t> Tokenizer::encode(std::string_view text) const {
  const WordSplitter splitter;
  std::vector<int64_t> ids;
  for (size_t start = 0;; ids.push_back(end_of_text_)) {
    const size_t end = text.find(kEndOfText, start);
    splitter.split(text.substr(start, end - start), start,
                   [&](std::string_view word) { encode_word(word, ids); });
    if (end == std::string_view::npos) return ids;
    start = end + kEndOfText.size();
  }
}

std::string_view Tokenizer::decode(int64_t id) const { return id < size() ? texts_[id] : std::string_view(); }
