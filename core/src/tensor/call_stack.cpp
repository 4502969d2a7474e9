#include "call_stack.h"

#include <backtrace.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "tenon/detail/type_name.h"

namespace tenon::detail {
namespace {

// A stack is a heading and then one line for each frame. Every one of those lines ends with a newline.
constexpr std::string_view kHeadingStart = "\nCall stack of thread ";
constexpr std::string_view kFrameStart = "  #";
constexpr int kMostFrames = 100;

bool shows_stacks() {
  const char* value = std::getenv("TENON_SHOW_STACK");
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

std::string this_threads_heading() {
  return fmt::format("{}{}, innermost call first:\n", kHeadingStart, gettid());
}

// Missing debug information only makes the stack less detailed, so libbacktrace's complaints are ignored.
void ignore_complaint(void* /*data*/, const char* /*text*/, int /*error_number*/) {}

// libbacktrace keeps the symbols and the debug information that it has read until the process ends.
backtrace_state* program_state() {
  static backtrace_state* const state =
      backtrace_create_state(nullptr, /*threaded*/ 1, ignore_complaint, nullptr);
  return state;
}

std::string symbol_at(uintptr_t address) {
  std::string symbol;
  const auto keep = [](void* data, uintptr_t /*address*/, const char* name, uintptr_t /*start*/,
                       uintptr_t /*size*/) {
    if (name != nullptr) *static_cast<std::string*>(data) = name;
  };
  backtrace_syminfo(program_state(), address, keep, ignore_complaint, &symbol);
  return symbol;
}

// The test reads the mangled name, in which the function's own scope comes before any other type.
bool is_in_detail_namespace(std::string_view symbol) {
  symbol.remove_prefix(std::min(symbol.find_first_not_of("_ZNK"), symbol.size()));
  return symbol.starts_with("5tenon6detail");
}

// The demangler would read a plain name such as "f" as a type.
std::string function_name(const std::string& symbol) {
  return symbol.starts_with("_Z") ? demangled(symbol.c_str()) : symbol;
}

// For code from Clang, g++ 12's libbacktrace puts the build folder in front of paths that are already
// absolute.
std::string_view source_path(const char* file) {
  const std::string_view path = file;
  const size_t seam = path.rfind("//");
  return seam == std::string_view::npos || access(file, F_OK) == 0 ? path : path.substr(seam + 1);
}

struct Frames {
  std::string lines;
  int count = 0;
};

// libbacktrace calls this for each frame, including inlined calls. A result of 1 ends the walk.
int add_frame(void* data, uintptr_t address, const char* file, int line, const char* function) {
  Frames& frames = *static_cast<Frames*>(data);
  const std::string symbol = function != nullptr ? function : symbol_at(address);
  if (symbol.empty() || is_in_detail_namespace(symbol)) return 0;
  if (frames.count == kMostFrames) {
    frames.lines += fmt::format("{}{} and later calls are left out\n", kFrameStart, frames.count);
    return 1;
  }
  const std::string place = file != nullptr ? fmt::format(" at {}:{}", source_path(file), line) : "";
  frames.lines += fmt::format("{}{} {}{}\n", kFrameStart, frames.count++, function_name(symbol), place);
  // An optimised main may be split into parts with names such as main.cold.
  return symbol == "main" || symbol.starts_with("main.") ? 1 : 0;
}

std::string this_threads_stack() {
  Frames frames;
  backtrace_full(program_state(), /*skip*/ 1, add_frame, ignore_complaint, &frames);
  return this_threads_heading() + frames.lines;
}

void remove_stacks(std::string& message) {
  for (size_t start = 0; (start = message.find(kHeadingStart, start)) != std::string::npos;) {
    size_t end = start + 1;
    do {
      end = std::min(message.find('\n', end), message.size() - 1) + 1;
    } while (message.compare(end, kFrameStart.size(), kFrameStart) == 0);
    message.erase(start, end - start);
  }
}

}  // namespace

std::string with_new_call_stack(std::string message) {
  if (!shows_stacks()) return message;
  remove_stacks(message);
  return message + this_threads_stack();
}

std::string with_rethrowing_call_stack(std::string message) {
  if (!shows_stacks() || message.find(this_threads_heading()) != std::string::npos) return message;
  return message + this_threads_stack();
}

}  // namespace tenon::detail
