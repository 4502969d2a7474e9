// The call stack that TENON_SHOW_STACK adds to an error. This file is compiled with debug information.

#include <cstdlib>
#include <future>

#include "checks.h"

namespace tenon::test {
namespace {

/// The message of the Error that `body` throws while the variable has that value, or is unset for null.
std::string message_with(const char* value, const std::function<void()>& body) {
  value != nullptr ? setenv("TENON_SHOW_STACK", value, 1) : unsetenv("TENON_SHOW_STACK");
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  FAIL("nothing was thrown");
  return "";
}

int occurrences(const std::string& part, const std::string& text) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

std::string place_of(int line) { return "call_stack_test.cpp:" + std::to_string(line) + "\n"; }

constexpr int kLineOfWrongCall = __LINE__ + 1;
void call_with_wrong_width() { nn::Sequential{nn::Linear(3, 2)}(ones({4, 5})); }

void fail_at_depth(int depth) {
  TENON_CHECK(depth != 0, "the bottom was reached");
  if (depth > 0) fail_at_depth(depth - 1);
}

}  // namespace

TEST_CASE("an error has no call stack unless one is asked for") {
  for (const char* value : {static_cast<const char*>(nullptr), "", "0"}) {
    const std::string message = message_with(value, call_with_wrong_width);
    CHECK(message.starts_with("Sequential[0]"));
    CHECK(occurrences("\n", message) == 0);
  }
}

TEST_CASE("a rethrown error keeps its message and has one stack, with the caller's file and line") {
  const std::string message = message_with("1", call_with_wrong_width);
  INFO(message);
  CHECK(message.starts_with(message_with("0", call_with_wrong_width) + "\nCall stack of thread "));
  CHECK(occurrences("Call stack", message) == 1);
  CHECK(occurrences("call_with_wrong_width", message) == 1);
  CHECK(occurrences(place_of(kLineOfWrongCall), message) == 1);
  // The library has no debug information in a release build, but its functions still have names.
  CHECK(occurrences(" tenon::nn::Linear::", message) >= 1);
  CHECK(occurrences(" tenon::detail::fail(", message) == 0);
}

TEST_CASE("an error that quotes other errors has one stack, after all of its text") {
  const std::string inner = message_with("1", [] { fail_at_depth(0); });
  const std::string message = message_with("1", [&] { TENON_FAIL("{}; {}; so it ends", inner, inner); });
  INFO(message);
  CHECK(message.starts_with("the bottom was reached; the bottom was reached; so it ends\nCall stack"));
  CHECK(occurrences("Call stack", message) == 1);
}

TEST_CASE("an error from a worker shows the worker's stack and then the stack of the thread that waited") {
  int line = 0;
  const std::string message = message_with("1", [&] {
    try {
      std::async(std::launch::async, call_with_wrong_width).get();
    } catch (...) {
      line = __LINE__ + 1;
      detail::rethrow_in("waiting");
    }
  });
  INFO(message);
  CHECK(occurrences("Call stack", message) == 2);
  CHECK(message.find(place_of(kLineOfWrongCall)) < message.rfind("Call stack"));
  CHECK(occurrences(place_of(line), message.substr(message.rfind("Call stack"))) == 1);
}

TEST_CASE("a very deep stack is cut short") {
  const std::string message = message_with("1", [] { fail_at_depth(500); });
  CHECK(occurrences("fail_at_depth", message) == 100);
  CHECK(message.ends_with("  #100 and later calls are left out\n"));
}

}  // namespace tenon::test
