#include "flags.h"

#include "command_line.h"

Flags parse_flags(int argc, char** argv) {
  Flags flags;
  CLI::App app("Classifies images with a pretrained ResNet, after fine-tuning it if given a folder.",
               "resnet");
  app.add_option("images", flags.images, "Image files to classify")->check(CLI::ExistingFile);
  app.option_defaults()->always_capture_default()->take_last();
  app.add_option("--model", flags.model, "A folder as timm publishes it; ./run resnet fetches one")
      ->required()
      ->check(CLI::ExistingDirectory);
  add_size(app, "--top", flags.top, "Classes to print for an image");
  app.add_option("--image-size", flags.image_size,
                 "The side of the network's input; the model's own by default")
      ->check(CLI::Range(32, 4096))
      ->default_str("");
  app.add_option("--data", flags.data, "A folder to fine-tune on, with one sub-folder for each class")
      ->check(CLI::ExistingDirectory);
  add_size(app, "--epochs", flags.epochs, "Passes over the training images");
  add_size(app, "--batch-size", flags.batch_size, "Images in a step");
  app.add_option("--lr", flags.lr, "AdamW's peak learning rate")->check(check_positive);
  app.add_flag("--balance", flags.balance, "Draw every class equally often");
  add_size(app, "--workers", flags.workers, "Threads that read images; the result is the same", 0);
  app.add_option("--dump", flags.dump, "Write the network's inputs and logits to this safetensors file")
      ->check(check_writable);
  add_export(app, flags);
  parse_command_line(app, flags, argc, argv, SaveTarget::Folder);
  if (flags.data.empty()) refuse_training_flags(app);
  if (flags.data.empty() && flags.images.empty() && flags.onnx.empty()) {
    throw std::runtime_error(
        "give images to classify, or --data FOLDER to fine-tune on, or --export FILE.onnx");
  }
  return flags;
}
