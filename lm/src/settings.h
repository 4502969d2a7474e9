// Reading a model folder's JSON files, with errors that name the file and the key.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <tenon/error.h>

#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace tenon::lm {

using Json = nlohmann::json;

bool file_exists(const std::string& path);
std::string read_file(const std::string& path);
/// Makes the folder and its parents, unless they exist.
void make_folder(const std::string& path);

/// Runs `body`, and turns whatever it throws into an Error that starts with `context`.
template <class Body>
auto within(const std::string& context, const Body& body) {
  try {
    return body();
  } catch (const std::exception& error) {
    TENON_FAIL("{}: {}", context, error.what());
  }
}

/// Throws unless the text is a JSON object.
Json parse_object(const std::string& text);

/// A JSON object that remembers which of its keys were asked for, so that no setting is ignored by accident.
/// A null counts as absent.
class Settings {
 public:
  /// The object must outlive this.
  explicit Settings(const Json& object);

  const Json& operator[](const std::string& key);
  bool has(const std::string& key) { return !(*this)[key].is_null(); }
  /// Whether the key is there at all, even with a null.
  bool mentions(const std::string& key) const { return object_->contains(key); }

  /// Each throws if the value has another type, or if it is absent and there is no fallback.
  bool flag(const std::string& key, bool fallback = false);
  std::string text(const std::string& key, const std::optional<std::string>& fallback = {});
  double number(const std::string& key, std::optional<double> fallback = {});
  double positive(const std::string& key, std::optional<double> fallback = {});
  int64_t size(const std::string& key, std::optional<int64_t> fallback = {}, int64_t least = 1);
  /// One whole number, a list of them, or nothing.
  std::vector<int64_t> integers(const std::string& key);

  /// Throws unless the key is absent or has this value.
  void require(const std::string& key, const Json& value);
  /// Counts these keys as read.
  void ignore(std::initializer_list<const char*> keys) { read_.insert(keys.begin(), keys.end()); }
  /// Throws for a key that nothing has asked for, unless it is switched off or `matters` denies it.
  void refuse_unread(const std::function<bool(const std::string&)>& matters = {}) const;

 private:
  const Json& typed(const std::string& key, bool has_fallback, bool (Json::*is_kind)() const noexcept,
                    const char* kind);

  const Json* object_;
  std::set<std::string> read_;
};

}  // namespace tenon::lm
