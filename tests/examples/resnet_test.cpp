// The ResNet program, on random weights. scripts/pretrained compares it with timm on the real ones.

#include "../../examples/resnet/resnet.h"

#include <fmt/format.h>

#include <cmath>

#include "programs.h"

namespace tenon::test {

TEST_SUITE_BEGIN("examples");

TEST_CASE("resnet fine-tunes on a folder, saves a model that classifies, and names an unreadable image") {
  const TempFolder folder;
  manual_seed(0);
  const ResNet model(Config{{2, 2, 2, 2}, {"a", "b", "c"}, 0, 0, "", {}, {}});
  CHECK(model.state_dict().size() == 122);
  CHECK(model.state_dict().at("layer4.0.downsample.0.weight").sizes() == IntArrayRef{512, 256, 1, 1});
  save(model.state_dict(), folder / "model.safetensors");
  write_file(folder / "config.json", R"({"architecture": "resnet18", "num_classes": 3, "pretrained_cfg": {
    "input_size": [3, 32, 32], "crop_pct": 0.9, "interpolation": "bicubic", "mean": [0.5], "std": [0.25]}})");
  const std::string names[] = {"dark \"é\"", "light"};
  for (const int label : {0, 1}) {
    std::filesystem::create_directories(folder / ("data/" + names[label]));
    for (int i = 0; i < 10; ++i) {
      data::write_image((rand({1 + 2 * label, 20 + i, 40}) + 2 * label) / 3,
                        folder / fmt::format("data/{}/{}.{}", names[label], i, i % 2 == 0 ? "JPG" : "png"));
    }
  }
  const auto resnet = [&](const std::string& flags) {
    return run(folder, "'" TENON_RESNET_PROGRAM "' " + flags);
  };
  CHECK(resnet("--model . data/light/1.png").output.find("%  class 2\n") != std::string::npos);

  const Outcome tuned = resnet("--model . --data data --epochs 12 --batch-size 8 --balance --save tuned");
  CHECK(number_after("loss after", tuned) < 0.1);
  CHECK(tuned.output.find("16 images of 2 classes, with 4 held out") != std::string::npos);
  const Outcome classified = resnet("--model tuned --top 1 data/light/1.png data/dark*/1.png");
  CHECK_MESSAGE(classified.output.find("%  light\ndata/dark") != std::string::npos, classified.errors);
  CHECK(classified.output.ends_with("%  dark \"é\"\n"));

  REQUIRE(resnet("--model tuned --export tuned.onnx").status == 0);
  CHECK(read_file(folder / "tuned.onnx").find("layer4.0.bn2.running_var") != std::string::npos);

  model.fc.bias.detach().fill_(NAN);
  save(model.state_dict(), folder / "model.safetensors");
  check_refusal(resnet("--model . data/light/1.png"), "outputs for data/light/1.png are not finite");

  write_file(folder / "data/light/1.png", "no image");
  check_refusal(resnet("--model . --data data"), "data/light/1.png");
  check_refusal(resnet("--model ."), "give images");
  check_refusal(resnet("--model . --data data --profile data/light/3.png"),
                "would overwrite data/light/3.png");
  check_refusal(resnet("--model . --data data --checkpoint run --dump run"), "named twice");
}

TEST_SUITE_END();

}  // namespace tenon::test
