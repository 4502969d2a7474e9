// libFuzzer's entry point. scripts/fuzz builds and runs it, in a scratch folder.

#include <cstdint>

#include "read_any_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  tenon::test::read_any_file({bytes, bytes + size}, ".");
  return 0;
}
