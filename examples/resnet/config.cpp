#include "config.h"

#include <filesystem>

#include "model_folder.h"

using Json = nlohmann::json;

Config read_config(const std::string& folder) {
  Config config{};
  bool has_names = false;
  read_json(folder + "/config.json", [&](const Json& json) {
    const std::string architecture = json.at("architecture");
    TENON_CHECK(architecture == "resnet18" || architecture == "resnet34",
                "the architecture must be resnet18 or resnet34, got '{}'", architecture);
    const Json& input = json.at("pretrained_cfg");
    config = {.blocks = architecture == "resnet18" ? std::array{2, 2, 2, 2} : std::array{3, 4, 6, 3},
              .classes = std::vector<std::string>(size_in(json, "num_classes", 1 << 20)),
              .image_size = input.at("input_size").at(2),
              .crop_share = input.at("crop_pct"),
              .interpolation = input.at("interpolation"),
              .mean = input.at("mean"),
              .std = input.at("std")};
    TENON_CHECK(config.image_size >= 32 && config.image_size <= 4096 && config.crop_share >= 0.1 &&
                    config.crop_share <= 2,
                "an input of {} pixels with a crop_pct of {} is out of range", config.image_size,
                config.crop_share);
    has_names = json.contains("label_names");
    for (size_t i = 0; i < config.classes.size(); ++i) {
      config.classes[i] =
          has_names ? json["label_names"].at(i).get<std::string>() : "class " + std::to_string(i);
    }
  });
  if (!has_names && std::filesystem::exists(folder + "/labels.json")) {
    read_json(folder + "/labels.json", [&](const Json& json) {
      for (size_t i = 0; i < config.classes.size(); ++i)
        config.classes[i] = json.at("id2label").at(std::to_string(i));
    });
  }
  return config;
}

std::string updated_config(const std::string& folder, const Config& config) {
  std::string text;
  read_json(folder + "/config.json", [&](Json json) {
    json["num_classes"] = json["pretrained_cfg"]["num_classes"] = config.classes.size();
    json["label_names"] = config.classes;
    json["pretrained_cfg"]["input_size"] = {3, config.image_size, config.image_size};
    json["pretrained_cfg"].erase("test_input_size");
    text = json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  });
  return text;
}
