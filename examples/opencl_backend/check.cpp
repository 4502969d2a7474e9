// Puts the back end through the test that Tenon's own devices pass.

#include <tenon/conformance.h>

#include <iostream>

#include "opencl.h"

int main() try {
  const std::vector<tenon::CheckOpResult> results = tenon::check_backend(opencl::device());
  size_t passed = 0;
  for (const tenon::CheckOpResult& result : results) {
    if (!result) std::cout << result << '\n';
    passed += result ? 1 : 0;
  }
  std::cout << passed << " of " << results.size() << " operators give the CPU's results on "
            << opencl::device() << '\n';
  return passed == results.size() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
