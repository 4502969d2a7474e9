#include "tenon/error.h"

#include <fmt/args.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <new>
#include <ostream>
#include <typeinfo>

#include "call_stack.h"
#include "tenon/array_ref.h"

namespace tenon {
namespace detail {

std::string number_text(int64_t value) { return std::to_string(value); }
std::string number_text(double value) { return fmt::format("{}", value); }

std::string message(const char* pattern, MessageArgs args) {
  fmt::dynamic_format_arg_store<fmt::format_context> texts;
  for (const MessageArg& arg : args) texts.push_back(arg.text());
  return fmt::vformat(pattern, texts);
}

void fail(const char* pattern, MessageArgs args) { throw Error(with_new_call_stack(message(pattern, args))); }

void rethrow_in(std::string_view context) {
  const std::string prefix = std::string(context) + ": ";
  try {
    throw;
  } catch (const Error& error) {
    // A user's own kind of Error must stay that kind.
    if (typeid(error) != typeid(Error)) throw;
    const std::string text = error.what();
    throw Error(with_rethrowing_call_stack(text.starts_with(prefix) ? text : prefix + text));
  } catch (const std::bad_alloc&) {
    TENON_FAIL("{}out of memory", prefix);
  } catch (const std::length_error&) {
    TENON_FAIL("{}out of memory", prefix);
  }
}

}  // namespace detail

std::string to_string(IntArrayRef values) {
  return fmt::format("[{}]", fmt::join(values.begin(), values.end(), ", "));
}

std::ostream& operator<<(std::ostream& out, IntArrayRef values) { return out << to_string(values); }

}  // namespace tenon
