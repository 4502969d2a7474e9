#include "settings.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace tenon::lm {
namespace {

std::string excerpt(const Json& value) {
  constexpr size_t kLongest = 80;
  const std::string text = value.dump(-1, ' ', /*ensure_ascii*/ true);
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

}  // namespace

bool file_exists(const std::string& path) {
  std::error_code unknown;
  return std::filesystem::is_regular_file(path, unknown);
}

std::string read_file(const std::string& path) {
  TENON_CHECK(file_exists(path), "there is no such file");
  const std::ifstream file(path, std::ios::binary);
  TENON_CHECK(file, "cannot read the file: {}", std::strerror(errno));
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

void make_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  TENON_CHECK(!error, "cannot make the folder '{}': {}", path, error.message());
}

Json parse_object(const std::string& text) {
  TENON_CHECK(!text.starts_with("version https://git-lfs"),
              "this is a Git LFS pointer, not the file itself; run `git lfs pull` to download the file");
  TENON_CHECK(!text.starts_with("\xFF\xFE") && !text.starts_with("\xFE\xFF"),
              "the file is UTF-16, but JSON must be UTF-8");
  Json object = Json::parse(text);
  TENON_CHECK(object.is_object(), "the file must hold a JSON object");
  return object;
}

Settings::Settings(const Json& object) : object_(&object) {
  TENON_CHECK(object.is_object() || object.is_null(), "expected a JSON object, got {}", excerpt(object));
}

const Json& Settings::operator[](const std::string& key) {
  static const Json absent;
  read_.insert(key);
  return mentions(key) ? object_->at(key) : absent;
}

const Json& Settings::typed(const std::string& key, bool has_fallback, bool (Json::*is_kind)() const noexcept,
                            const char* kind) {
  const Json& value = (*this)[key];
  TENON_CHECK(has_fallback || !value.is_null(), "'{}' is missing", key);
  TENON_CHECK(value.is_null() || (value.*is_kind)(), "'{}' must be {}, got {}", key, kind, excerpt(value));
  return value;
}

bool Settings::flag(const std::string& key, bool fallback) {
  const Json& value = typed(key, true, &Json::is_boolean, "true or false");
  return value.is_null() ? fallback : value.get<bool>();
}

std::string Settings::text(const std::string& key, const std::optional<std::string>& fallback) {
  const Json& value = typed(key, fallback.has_value(), &Json::is_string, "a string");
  return value.is_null() ? *fallback : value.get<std::string>();
}

double Settings::number(const std::string& key, std::optional<double> fallback) {
  const Json& value = typed(key, fallback.has_value(), &Json::is_number, "a number");
  return value.is_null() ? *fallback : value.get<double>();
}

double Settings::positive(const std::string& key, std::optional<double> fallback) {
  const double value = number(key, fallback);
  TENON_CHECK(value > 0, "'{}' must be positive, got {}", key, value);
  return value;
}

int64_t Settings::size(const std::string& key, std::optional<int64_t> fallback, int64_t least) {
  const Json& value = typed(key, fallback.has_value(), &Json::is_number_integer, "a whole number");
  if (value.is_null()) return *fallback;
  TENON_CHECK(value >= least && value <= INT32_MAX, "'{}' must be from {} to 2^31 - 1, got {}", key, least,
              excerpt(value));
  return value;
}

std::vector<int64_t> Settings::integers(const std::string& key) {
  std::vector<int64_t> numbers;
  // A loop over a single value visits it once, and one over a null not at all.
  for (const Json& value : (*this)[key]) {
    TENON_CHECK(value.is_number_integer(), "'{}' must hold whole numbers, got {}", key, excerpt(value));
    numbers.push_back(value);
  }
  return numbers;
}

void Settings::require(const std::string& key, const Json& value) {
  const Json& given = (*this)[key];
  TENON_CHECK(given.is_null() || given == value, "'{}' is {}, but only {} is implemented", key,
              excerpt(given), excerpt(value));
}

void Settings::refuse_unread(const std::function<bool(const std::string&)>& matters) const {
  for (const auto& [key, value] : object_->items()) {
    const bool is_off = value.empty() || value == false || value == 0;
    TENON_CHECK(is_off || read_.contains(key) || (matters && !matters(key)),
                "the setting '{}' is not implemented, and it is {}", key, excerpt(value));
  }
}

}  // namespace tenon::lm
