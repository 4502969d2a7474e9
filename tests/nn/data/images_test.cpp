#include <cmath>
#include <set>

#include "checks.h"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

int largest_difference(const Tensor& a, const Tensor& b) {
  return (a.to(kInt32) - b).abs().max().item<int>();
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("images of each kind read as Pillow reads them") {
  int count = 0;
  for (const auto& [name, expected] : load(fixture_path("files/images.safetensors"))) {
    if (name.find('.') == std::string::npos) continue;
    INFO(name);
    CHECK_SAME(data::read_image(fixture_path("files/" + name), {.channels = 3}), expected);
    ++count;
  }
  CHECK(count == 9);
  CHECK(data::read_image(fixture_path("files/grey_alpha.png")).sizes() == IntArrayRef{2, 18, 26});
}

TEST_CASE("a written image reads back") {
  const TempFolder folder;
  const Tensor image = data::read_image(fixture_path("files/alpha.png"));
  for (const int64_t channels : {1, 2, 3, 4}) {
    data::write_image(image.slice(0, 0, channels), folder / "é.PNG");
    CHECK_SAME(data::read_image(folder / "é.PNG"), image.slice(0, 0, channels));
  }
  const Tensor colours = image.slice(0, 0, 3);
  data::write_image(colours / 255, folder / "a.bmp");
  CHECK_SAME(data::read_image(folder / "a.bmp"), colours);
  data::write_image(colours, folder / "a.jpeg", {.quality = 100});
  CHECK(largest_difference(data::read_image(folder / "a.jpeg"), colours) <= 4);
  data::write_image(tensor({{-1.0, 0.5, 2.0}}), folder / "a.png");
  CHECK_VALUES(data::read_image(folder / "a.png"), {{{0, 128, 255}}});

  data::write_image(image, folder / "a.bmp");
  CHECK_SAME(data::read_image(folder / "a.bmp"), image);
  data::write_image(image[0], folder / "a.jpg", {.quality = 100});
  CHECK(data::read_image(folder / "a.jpg").size(0) == 1);
  const Tensor deep = image.to(kInt32) * 257 - image.gt(0).to(kInt32);
  data::write_image(deep, folder / "a.png");
  CHECK_SAME(data::read_image(folder / "a.png"), deep);

  CHECK_ERROR(data::write_image(deep[0], folder / "a.jpg"), "only a .png");
  CHECK_ERROR(data::write_image(deep - 1, folder / "a.png"), "got -1 to");
  CHECK_ERROR(data::write_image(image, folder / "a.jpg"), "1 or 3 channels");
  CHECK_ERROR(data::write_image(image, folder / "a.webp"), "a.webp", ".png");
  CHECK_ERROR(data::write_image(image.permute({1, 2, 0}), folder / "a.png"), "[18, 26, 4]");
  CHECK_ERROR(data::write_image(full({1, 1}, NAN), folder / "a.png"), "NaN");
}

TEST_CASE("an unreadable image is named") {
  const TempFolder folder;
  const std::string path = folder / "broken.jpg";
  data::write_image(data::read_image(fixture_path("files/colour.jpg")), folder / "whole.bmp");
  write_file(path, "P5 20 20 65535\n" + std::string(800, 'x'));
  CHECK_ERROR(data::read_image(path, {.channels = 3}), "not a JPEG, PNG, WebP, TIFF, GIF or BMP");
  // A TGA file of 2 by 2 pixels. Its first byte, the length of its label, is that of a BMP file.
  write_file(path, std::string("B\0\2\0\0\0\0\0\0\0\0\0\2\0\2\0\30\0", 18) + std::string('B' + 12, 'x'));
  CHECK_ERROR(data::read_image(path), "not a JPEG, PNG, WebP, TIFF, GIF or BMP");
  for (const std::string& whole : {fixture_path("files/colour.jpg"), fixture_path("files/progressive.jpg"),
                                   fixture_path("files/alpha.png"), folder / "whole.bmp"}) {
    CHECK(data::read_image(whole).size(0) >= 3);
    const std::string good = read_file(whole);
    for (size_t length = 0; length + 8 < good.size(); length += 7) {
      INFO(whole, " cut at ", length);
      write_file(path, good.substr(0, length));
      CHECK_ERROR(data::read_image(path), path);
    }
  }
  std::string huge = read_file(fixture_path("files/grey.jpg"));
  write_file(path, huge.replace(huge.find("\xFF\xC0") + 5, 4, "0000"));
  CHECK_ERROR(data::read_image(path), "cannot hold 12336 by 12336");
  CHECK_ERROR(data::read_image(fixture_path("files/grey.png"), {.max_pixels = 100}), "26 by 18");
}

TEST_CASE("an image folder copes with what people keep in one") {
  const TempFolder root;
  for (const char* folder : {"chats noirs/2024", "été", ".cache", "__MACOSX"})
    fs::create_directories(root / folder);
  fs::copy(fixture_path("files/grey.jpg"), root / "chats noirs/2024/IMG 1.JPG");
  fs::copy(fixture_path("files/alpha.png"), root / "chats noirs/misnamed.jpeg");
  fs::create_symlink(fixture_path("files/palette.png"), root / "été/à.Png");
  for (const char* stray : {".DS_Store", "été/._à.Png", "été/Thumbs.db", "notes.txt"})
    write_file(root / stray, "x");

  const data::ImageFolder set(root.path(), [](const Tensor& image) { return data::center_crop(image, 4); });
  CHECK(set.classes == std::vector<std::string>{"chats noirs", "été"});
  CHECK(set.skipped == std::vector{root / "notes.txt", root / "été/Thumbs.db"});
  data::Loader loader(set, {.batch_size = 9, .num_workers = 2});
  const std::vector<Tensor> batch = *loader.begin();
  CHECK(batch[0].sizes() == IntArrayRef{3, 3, 4, 4});
  CHECK_VALUES(batch[1], {0, 0, 1});

  write_file(root / "chats noirs/misnamed.jpeg", "no image");
  CHECK_ERROR(loader.begin(), root / "chats noirs/misnamed.jpeg");
  CHECK_ERROR(data::ImageFolder(root / "absent"), "absent", "No such file");
  CHECK_ERROR(data::ImageFolder(root / "été"), "no sub-folders");
  fs::create_directory(root / "empty");
  CHECK_ERROR(data::ImageFolder(root.path()), "empty has no JPEG");
  fs::create_directory_symlink("..", root / "empty/loop");
  CHECK_ERROR(data::ImageFolder(root.path()), "loop is a link");
}

TEST_CASE("an image folder gives 8-bit RGB from every format") {
  const TempFolder root;
  fs::create_directory(root / "all");
  for (const std::string name : {"deep.png", "deep.tif", "indices.gif", "inks.tif", "lossy.webp"}) {
    fs::copy(fixture_path("files/" + name), root / ("all/" + name));
  }
  const data::ImageFolder set(root.path());
  REQUIRE(set.size() == 5);
  for (int64_t i = 0; i < set.size(); ++i) {
    CHECK(set[i].first.dtype() == kUInt8);
    CHECK(set[i].first.size(0) == 3);
  }
  CHECK_SAME(set[0].first, data::read_image(root / "all/deep.png").div(256, "floor"));
}

TEST_CASE("nearest keeps a mask's labels, in Pillow's places") {
  const Tensor expected = load(fixture_path("files/kinds.npz")).at("nearest");
  const Tensor mask = arange(60).view({1, 6, 10});
  for (const Dtype dtype : {kUInt8, kInt32, kInt64, kFloat32, kBool}) {
    CHECK(data::resize(mask.to(dtype), {4, 15}, {.interpolation = "nearest"}).equal(expected.to(dtype)));
  }
  const Tensor ids = mask + (int64_t{1} << 60);
  CHECK(data::resize_shorter_side(ids, 12, {.interpolation = "nearest"})
            .equal(ids.repeat_interleave(2, 1).repeat_interleave(2, 2)));
  CHECK_SAME(data::random_resized_crop(mask * 7, 9, {.interpolation = "nearest"}).remainder(7),
             zeros({1, 9, 9}));
  CHECK_ERROR(data::resize(mask, 3), "int64", "with nearest");
  CHECK_ERROR(data::resize(mask, 3, {.interpolation = "box"}), "'box'");
}

TEST_CASE("the transforms take an int32 image as one of 16 bits") {
  const Tensor edge = tensor({0, 0, 65535, 65535}, kInt32).view({1, 1, 4});
  CHECK_VALUES(data::normalize_image(edge, 0.5, 0.5), {{{-1, -1, 1, 1}}});
  const Tensor wide = data::resize(edge, {1, 8});
  CHECK(wide.dtype() == kInt32);
  CHECK_VALUES(wide, {{{0, 0, 0, 16384, 49151, 65535, 65535, 65535}}});
  // Bicubic overshoots an edge.
  CHECK(data::resize(edge, {1, 8}, {.interpolation = "bicubic"}).max().item<int>() == 65535);
  CHECK_ERROR(data::resize(edge + 1, 2), "got 1 to 65536");
  CHECK_ERROR(data::normalize_image(edge - 1, 0, 1), "got -1 to 65534");
}

TEST_CASE("the fixed transforms give torchvision's values") {
  const StateDict expected = load(fixture_path("files/images.safetensors"));
  const Tensor& bytes = expected.at("alpha.png");
  CHECK_CLOSE(data::resize_shorter_side(bytes / 255, 7, {.interpolation = "bicubic"}), expected.at("resized"),
              1e-5);
  CHECK_CLOSE(data::center_crop(bytes / 255, {21, 11}), expected.at("cropped"), 1e-6);
  CHECK_CLOSE(data::normalize_image(bytes, {0.1, 0.2, 0.3}, {0.5, 2, 4}), expected.at("normalized"), 1e-6);
  CHECK_ERROR(data::normalize_image(bytes, {0.1, 0.2}, 1), "3 channels");
  CHECK_ERROR(data::resize(bytes[0], 4), "resize:", "[18, 26]");
  CHECK_ERROR(data::resize_shorter_side(ones({1, 4, 4}), (int64_t{1} << 62) + 1), "32 bits");
}

TEST_CASE("the random transforms reach every outcome that they allow, and no other") {
  manual_seed(0);
  const Tensor image = arange(1, 13).view({1, 3, 4});
  std::set<int> corners;
  int flips = 0;
  for (int i = 0; i < 400; ++i) {
    corners.insert(data::random_crop(image, 3, {.padding = 1})[0][1][1].item<int>());
    flips += data::random_horizontal_flip(image, 0.25)[0][0][0].item<int>() == 4 ? 1 : 0;
  }
  CHECK(corners.size() == 12);
  CHECK(std::abs(flips - 100) < 35);
  CHECK_ERROR(data::random_crop(image, 4), "does not fit");

  // A quarter of the area, twice as wide as high, is 40 of the 40 columns and 20 of the 80 rows.
  const Tensor rows = arange(80.0).view({1, 80, 1}).expand({1, 80, 40});
  const Tensor part = data::random_resized_crop(rows, {20, 5}, {.scale = {0.25, 0.25}, .ratio = {2, 2}});
  CHECK_CLOSE(part - part.min(), rows.slice(1, 0, 20).slice(2, 0, 5), 1e-5);
  CHECK_CLOSE(data::random_resized_crop(rows, 40, {.scale = {1, 1}, .ratio = {1, 1}}), rows.slice(1, 20, 60),
              1e-5);
}

TEST_SUITE_END();

}  // namespace tenon::test
