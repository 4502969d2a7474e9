// What the examples' command lines share. A check returns what is wrong with a flag's text, or nothing.
#pragma once

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "run_flags.h"

inline std::string check_positive(const std::string& text) {
  const double value = std::strtod(text.c_str(), nullptr);
  return value > 0 && std::isfinite(value) ? "" : "must be a positive number, got '" + text + "'";
}

/// Found out before training, not after it.
inline std::string check_writable(const std::string& path) {
  const bool taken_by_other = std::filesystem::exists(path) && !std::filesystem::is_regular_file(path);
  if (path.empty() || taken_by_other) return "must name a file, got '" + path + "'";
  const std::filesystem::path folder = std::filesystem::absolute(path).parent_path();
  const bool writable = std::filesystem::is_directory(folder) && access(folder.c_str(), W_OK) == 0;
  return writable ? "" : "cannot write to the folder " + folder.string();
}

/// Adds the common flags to `app`, and parses. Throws on a bad flag. After --help it ends the program.
inline void parse_command_line(CLI::App& app, RunFlags& flags, int argc, char** argv) {
  app.add_option("--seed", flags.seed, "Fixes the weights and every random choice");
  app.add_option("--threads", flags.threads, "All usable CPUs by default; the result is the same")
      ->check(check_positive)
      ->default_str("");
  app.add_option("--device", flags.device, "Where to train");
  app.add_option("--precision", flags.precision, "Of the products in training; the weights stay float32")
      ->check(CLI::IsMember({"float32", "bfloat16", "float16"}));
  app.add_option("--save", flags.save, "Write the trained weights to this safetensors file")
      ->check(check_writable);
  std::string trace;
  const CLI::Option* profile =
      app.add_option("--profile", trace, "Print the time of each operator; a file gets a trace for Perfetto")
          ->expected(0, 1)
          ->check([](const std::string& path) { return path.empty() ? "" : check_writable(path); });
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    std::exit(app.exit(help));
  }
  if (*profile) flags.profile = trace;
}
