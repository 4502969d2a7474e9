#pragma once

#include <sys/wait.h>

#include <csignal>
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

/// Sends the signal once the program has printed `cue`.
inline Outcome run_until(const TempFolder& folder, const std::string& command, const std::string& cue,
                         int signal) {
  std::FILE* pipe = popen(("cd '" + folder.path() + "' && echo $$ && exec " + command).c_str(), "r");
  std::string output;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) {
    output += static_cast<char>(c);
    if (output.ends_with(cue)) kill(std::stoi(output), signal);
  }
  const int status = pclose(pipe);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, output, ""};
}

/// The number that follows `words` in what a program printed.
inline double number_after(const std::string& words, const Outcome& outcome) {
  const size_t place = outcome.output.find(words);
  REQUIRE_MESSAGE(place != std::string::npos, outcome.output, outcome.errors);
  return std::stod(outcome.output.substr(place + words.size()));
}

inline void check_refusal(const Outcome& outcome, const std::string& cause) {
  INFO(cause, ": ", outcome.errors);
  CHECK(outcome.status == 1);
  CHECK(outcome.errors.find(cause) != std::string::npos);
}

}  // namespace tenon::test
