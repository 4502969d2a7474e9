#include "flags.h"

#include <cstdlib>
#include <stdexcept>

#include "command_line.h"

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
  add_export(app, flags);
  parse_command_line(app, flags, argc, argv);
  if (flags.data.empty()) {
    throw std::runtime_error("give --data FOLDER or set TENON_DATA; ./run mnist downloads the data");
  }
  return flags;
}
