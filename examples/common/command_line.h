// What the examples' command lines share. A check returns what is wrong with a flag's text, or nothing.
#pragma once

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <stdexcept>
#include <string>

#include "run_flags.h"

inline std::string check_positive(const std::string& text) {
  const double value = std::strtod(text.c_str(), nullptr);
  return value > 0 && std::isfinite(value) ? "" : "must be a positive number, got '" + text + "'";
}

inline std::string check_parent_writable(const std::filesystem::path& path) {
  const std::filesystem::path whole = std::filesystem::absolute(path);
  const std::filesystem::path folder = (whole.has_filename() ? whole : whole.parent_path()).parent_path();
  // A save goes through a link. A loop of them has no status.
  if (std::error_code loop;
      std::filesystem::is_symlink(whole) && status_known(std::filesystem::status(whole, loop))) {
    return check_parent_writable(folder / std::filesystem::read_symlink(whole));
  }
  const bool writable = std::filesystem::is_directory(folder) && access(folder.c_str(), W_OK) == 0;
  return writable ? "" : "cannot write to the folder " + folder.string();
}

/// Found out before training, not after it.
inline std::string check_writable(const std::string& path) {
  const bool taken_by_other = std::filesystem::exists(path) && !std::filesystem::is_regular_file(path);
  if (path.empty() || path.ends_with('/') || taken_by_other) return "must name a file, got '" + path + "'";
  return check_parent_writable(path);
}

inline std::string check_writable_model(const std::string& path) {
  if (path.ends_with(".safetensors")) return check_writable(path);
  if (std::filesystem::is_directory(path)) return check_parent_writable(path + "/model.safetensors");
  if (path.empty() || exists(std::filesystem::symlink_status(path)))
    return "must name a folder, got '" + path + "'";
  return check_parent_writable(path);
}

/// The flag's value is optional, so it may swallow the name of an input that follows.
inline std::string check_trace(const std::string& path) {
  if (path.empty()) return "";
  const bool is_other_file = std::filesystem::exists(path) && !path.ends_with(".json");
  return is_other_file ? "would overwrite " + path + ", which is not a .json file" : check_writable(path);
}

/// The examples' outputs must not replace each other.
inline void check_distinct_files(const std::vector<std::string>& paths) {
  std::set<std::filesystem::path> seen;
  for (const std::string& path : paths) {
    if (!path.empty() &&
        !seen.insert(std::filesystem::weakly_canonical(std::filesystem::absolute(path))).second) {
      throw std::runtime_error("each output needs a file of its own, but " + path + " is named twice");
    }
  }
}

inline void add_size(CLI::App& app, const char* name, int64_t& size, const char* help, int64_t least = 1) {
  app.add_option(name, size, help)->check(CLI::Range(least, int64_t{1} << 24).description(""));
}

/// For an example that trains only if it is given --data.
inline void refuse_training_flags(const CLI::App& app, std::vector<std::string> flags = {}) {
  flags.insert(flags.end(), {"--checkpoint", "--log", "--plot", "--profile", "--precision", "--lr"});
  for (const std::string& flag : flags) {
    if (app.count(flag) > 0) throw std::runtime_error(flag + " is for fine-tuning, which needs --data");
  }
}

inline void add_export(CLI::App& app, RunFlags& flags) {
  app.add_option("--export", flags.onnx, "Write the network to this ONNX file, for any batch size")
      ->check(check_writable)
      ->check([](const std::string& path) {
        return path.ends_with(".onnx") ? "" : "must end in .onnx, got '" + path + "'";
      });
}

enum class SaveTarget : uint8_t { File, Folder, Adapter };

/// Adds the common flags to `app`, and parses. Throws on a bad flag. After --help it ends the program.
inline void parse_command_line(CLI::App& app, RunFlags& flags, int argc, char** argv,
                               SaveTarget target = SaveTarget::File) {
  app.add_option("--seed", flags.seed, "Fixes the weights and every random choice");
  app.add_option("--threads", flags.threads, "All usable CPUs by default; the result is the same")
      ->check(check_positive)
      ->default_str("");
  app.add_option("--ranks", flags.ranks, "Processes that share each batch; ./run starts them with mpirun")
      ->check(check_positive)
      ->default_str("");
  app.add_flag("--nccl", flags.nccl, "Ranks on GPUs talk through NCCL, not through the host");
  app.add_flag("--shard-optimizer", flags.shard_optimizer,
               "Each rank keeps only its share of the optimizer's state");
  app.add_option("--timeout", flags.timeout_seconds,
                 "Seconds that a rank waits for the others; 1800 by default")
      ->check(check_positive)
      ->default_str("");
  app.add_option("--device", flags.device, "Where to train");
  app.add_option("--precision", flags.precision, "Of the products in training; the weights keep their dtype")
      ->check(CLI::IsMember({"float32", "bfloat16", "float16"}));
  if (target == SaveTarget::File) {
    app.add_option("--save", flags.save, "Write the trained weights to this safetensors file")
        ->check(check_writable);
  } else {
    app.add_option("--save", flags.save,
                   target == SaveTarget::Adapter
                       ? "Write the adapter to this folder"
                       : "Write the model to this folder, or its weights to a .safetensors file")
        ->check(check_writable_model);
  }
  app.add_option("--checkpoint", flags.checkpoint,
                 "Keep the run in this file, and resume from it if it exists")
      ->check(check_writable);
  app.add_option("--log", flags.log, "Write the curves to this folder, for TensorBoard");
  app.add_option("--plot", flags.plot, "Draw the curves in this SVG file")->check(check_writable);
  std::string trace;
  const CLI::Option* profile =
      app.add_option("--profile", trace, "Print the time of each operator; a file gets a trace for Perfetto")
          ->expected(0, 1)
          ->check(check_trace);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    std::exit(app.exit(help));
  }
  if (*profile) flags.profile = trace;
  const std::string in_folder =
      target == SaveTarget::Folder && !flags.save.empty() ? flags.save + "/model.safetensors" : "";
  check_distinct_files({flags.checkpoint, flags.save, in_folder, flags.plot, trace, flags.dump, flags.onnx});
}
