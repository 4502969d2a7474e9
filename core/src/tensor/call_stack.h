// With TENON_SHOW_STACK=1, an error's message ends with the call stack; see docs/debugging.md.
#pragma once

#include <string>

namespace tenon::detail {

/// The message of a new error, followed by this thread's call stack if stacks are shown. The message may
/// quote other errors, whose stacks are removed.
std::string with_new_call_stack(std::string message);

/// The message of an error that is being rethrown. If stacks are shown and the error was thrown on another
/// thread, this thread's stack is added, since a worker's stack does not show who gave it the work.
std::string with_rethrowing_call_stack(std::string message);

}  // namespace tenon::detail
