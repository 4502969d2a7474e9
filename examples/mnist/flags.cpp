#include "flags.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>

namespace {

std::string check_positive(const std::string& text) {
  const double value = std::strtod(text.c_str(), nullptr);
  return value > 0 && std::isfinite(value) ? "" : "must be a positive number, got '" + text + "'";
}

// Found out before training, not after it.
std::string check_writable(const std::string& path) {
  const bool taken_by_other = std::filesystem::exists(path) && !std::filesystem::is_regular_file(path);
  if (path.empty() || taken_by_other) return "must name a file, got '" + path + "'";
  const std::filesystem::path folder = std::filesystem::absolute(path).parent_path();
  const bool writable = std::filesystem::is_directory(folder) && access(folder.c_str(), W_OK) == 0;
  return writable ? "" : "cannot write to the folder " + folder.string();
}

}  // namespace

Flags parse_flags(int argc, char** argv) {
  Flags flags;
  if (const char* root = std::getenv("TENON_DATA"); root != nullptr && *root != '\0') {
    flags.data = std::string(root) + "/mnist";
  }

  CLI::App app("Trains a classifier on MNIST.", "mnist");
  app.option_defaults()->always_capture_default()->take_last();
  app.add_option("--data", flags.data, "Folder with the four IDX files; $TENON_DATA/mnist by default");
  app.add_option("--model", flags.model, "Which network")->check(CLI::IsMember({"cnn", "mlp"}));
  app.add_option("--epochs", flags.epochs, "Passes over the training set")->check(check_positive);
  app.add_option("--batch-size", flags.batch_size, "Images in a step")->check(check_positive);
  app.add_option("--lr", flags.lr, "Adam's peak learning rate")->check(check_positive);
  app.add_option("--seed", flags.seed, "Fixes the weights, the order of the images and dropout");
  app.add_option("--threads", flags.threads, "All usable CPUs by default; the result is the same")
      ->check(check_positive)
      ->default_str("");
  app.add_option("--device", flags.device, "Where to train");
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
  if (flags.data.empty()) {
    throw std::runtime_error("give --data FOLDER or set TENON_DATA; ./run mnist downloads the data");
  }
  return flags;
}
