#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizers look for these names
// Some cases ask for more memory than there is, and one starts threads in a forked child.
extern "C" const char* __asan_default_options() { return "allocator_may_return_null=1"; }
extern "C" const char* __tsan_default_options() { return "allocator_may_return_null=1:die_after_fork=0"; }
// NOLINTEND(bugprone-reserved-identifier)
