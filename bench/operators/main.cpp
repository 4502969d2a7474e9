#include <fmt/format.h>

#include <string_view>

#include "modes.h"

int main(int argc, char** argv) try {
  if (argc == 2 && std::string_view(argv[1]) == "--coverage") return tenon::bench::check_coverage() ? 0 : 1;
  if (argc == 4 && std::string_view(argv[1]) == "--serve") {
    tenon::bench::serve(argv[2], tenon::Device(argv[3]));
    return 0;
  }
  fmt::print(stderr, "Usage: {0} --coverage\n       {0} --serve FILE DEVICE, as compare.py runs it\n",
             argv[0]);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
