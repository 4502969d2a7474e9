// Times a training step of each model in Tenon. It runs alone, or compare_models.py drives it.

#include <CLI/CLI.hpp>
#include <cstdio>

#include "training.h"

int main(int argc, char** argv) try {
  std::vector<std::string> names = model_names();
  Settings settings;
  CLI::App app("Times a training step of each model, and prints a line of JSON for each.");
  app.add_option("names", names, "Models; all by default")->check(CLI::IsMember(model_names()));
  app.add_option("--dtype", settings.dtype,
                 "bfloat16 means autocast. float32 by default, but float64 for pinn")
      ->check(CLI::IsMember({"float32", "bfloat16", "float64"}));
  app.add_option("--layout", settings.layout, "For resnet, mobilenet and unet; channels_last by default")
      ->check(CLI::IsMember({"nchw", "channels_last"}));
  app.add_option("--device", settings.device)->check(CLI::IsMember({"cpu", "cuda"}));
  app.add_option("--scale", settings.scale, "Multiplies the batch and the widths")
      ->check(CLI::Range(0.01, 100.0));
  app.add_option("--seconds", settings.seconds, "Time spent on each");
  app.add_option("--threads", settings.threads);
  CLI::Option* profile =
      app.add_flag("--profile", settings.profile, "Also print each operator's time in a step");
  app.add_flag("--by-shapes", settings.by_shapes, "Split those times by the shapes of the inputs")
      ->needs(profile);
  app.add_option("--save", settings.save,
                 "Write one model's initial weights and batch to this safetensors file");
  CLI11_PARSE(app, argc, argv)
  if (!settings.save.empty() && names.size() != 1)
    return app.exit(CLI::ValidationError("--save", "name exactly one model"));

  for (const std::string& name : names) measure(name, settings);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
