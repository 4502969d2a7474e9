#pragma once

#include <sys/wait.h>

#include <cstdlib>

#include "checks.h"

namespace tenon::test {

struct Outcome {
  int status;
  std::string output;
  std::string errors;
};

/// Runs a shell command in `folder`.
inline Outcome run(const TempFolder& folder, const std::string& command) {
  const int status = std::system(("cd '" + folder.path() + "' && " + command + " >stdout 2>stderr").c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file(folder / "stdout"),
          read_file(folder / "stderr")};
}

}  // namespace tenon::test
