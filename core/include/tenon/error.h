#pragma once

#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace tenon {

/// The exception that every failure in Tenon throws. The message names the operator, the rule that was broken
/// and the offending values.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

std::string number_text(int64_t value);
std::string number_text(double value);

/// One argument of an error message. It is converted to text only when the message is built.
class MessageArg {
 public:
  template <class T>
  MessageArg(const T& value) : value_(&value), print_(&print<T>) {}

  std::string text() const { return print_(value_); }

 private:
  template <class T>
  static std::string print(const void* erased) {
    const T& value = *static_cast<const T*>(erased);
    if constexpr (std::is_integral_v<T>) {
      return number_text(static_cast<int64_t>(value));
    } else if constexpr (std::is_floating_point_v<T>) {
      return number_text(static_cast<double>(value));
    } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
      return std::string(std::string_view(value));
    } else {
      return to_string(value);
    }
  }

  const void* value_;
  std::string (*print_)(const void*);
};

// The macros name this type explicitly, because nvcc 13 mistranslates a bare braced list that contains a
// member of a template argument.
using MessageArgs = std::initializer_list<MessageArg>;

/// Returns `pattern` with each `{}` replaced by the next argument.
std::string message(const char* pattern, MessageArgs args);

[[noreturn, gnu::cold]] void fail(const char* pattern, MessageArgs args);

/// Rethrows the current exception as an Error whose message begins with `context`. Call it in a catch block.
[[noreturn, gnu::cold]] void rethrow_in(std::string_view context);

}  // namespace detail
}  // namespace tenon

/// Throws tenon::Error. Each `{}` in the pattern takes a number, a string or anything with a `to_string`.
#define TENON_FAIL(pattern, ...) ::tenon::detail::fail(pattern, ::tenon::detail::MessageArgs{__VA_ARGS__})

/// Throws tenon::Error unless `condition` holds. The arguments are evaluated only on failure.
#define TENON_CHECK(condition, pattern, ...) \
  ((condition) ? static_cast<void>(0) : TENON_FAIL(pattern, __VA_ARGS__))
