// Puts the back end through the test that Tenon's own devices pass.

#include <tenon/conformance.h>

#include <iostream>

#include "opencl.h"

int main() try {
  const std::vector<tenon::CheckOpResult> results = tenon::check_backend(opencl::device());
  size_t failed = 0;
  size_t skipped = 0;
  for (const tenon::CheckOpResult& result : results) {
    if (!result) std::cout << result << '\n';
    if (result && !result.skipped.empty()) std::cout << result.name << " was skipped\n";
    failed += result ? 0 : 1;
    skipped += result && !result.skipped.empty() ? 1 : 0;
  }
  std::cout << results.size() - failed - skipped << " of " << results.size()
            << " operators give the CPU's results on " << opencl::device() << ", and the number skipped is "
            << skipped << '\n';
  return failed == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
