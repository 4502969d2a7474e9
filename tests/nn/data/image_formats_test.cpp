#include <fcntl.h>
#include <unistd.h>

#include <thread>

#include "checks.h"

namespace tenon::test {
namespace {

using namespace std::string_literals;

struct Kind {
  std::string path;
  int64_t channels;
  Tensor expected;
};

std::vector<Kind> image_kinds() {
  std::vector<Kind> kinds;
  for (const auto& [key, expected] : load(fixture_path("files/kinds.npz"))) {
    const size_t slash = key.find('/');
    if (slash == std::string::npos) continue;
    kinds.push_back({fixture_path("files/" + key.substr(0, slash)), key.back() - '0', expected});
  }
  REQUIRE(kinds.size() == 84);
  return kinds;
}

// What `body` writes to the standard error stream.
std::string printed_by(const std::function<void()>& body) {
  const TempFolder folder;
  const int original = dup(STDERR_FILENO);
  const int file = creat((folder / "printed").c_str(), S_IRUSR | S_IWUSR);
  dup2(file, STDERR_FILENO);
  body();
  dup2(original, STDERR_FILENO);
  close(original);
  close(file);
  return read_file(folder / "printed");
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("every kind of image has Pillow's values, on several threads at once") {
  const std::vector<Kind> kinds = image_kinds();
  std::vector<Tensor> images[3];
  std::vector<std::thread> readers;
  for (std::vector<Tensor>& read : images) {
    readers.emplace_back([&kinds, &read] {
      for (const Kind& kind : kinds) read.push_back(data::read_image(kind.path, {.channels = kind.channels}));
    });
  }
  for (std::thread& reader : readers) reader.join();
  for (const std::vector<Tensor>& read : images) {
    for (size_t i = 0; i < kinds.size(); ++i) {
      INFO(kinds[i].path, " with channels = ", kinds[i].channels);
      CHECK(read[i].dtype() == kinds[i].expected.dtype());
      CHECK_SAME(read[i], kinds[i].expected);
    }
  }
}

TEST_CASE("16-bit images keep their depth in other channels, and measurements are not taken for colours") {
  const Tensor rgb = data::read_image(fixture_path("files/deep.png"));
  const Tensor rgba = data::read_image(fixture_path("files/deep.png"), {.channels = 4});
  CHECK(rgba.equal(cat({rgb, full({1, 18, 20}, 65535, kInt32)})));
  const Tensor grey = data::read_image(fixture_path("files/deep.tif"), {.channels = 1});
  CHECK_CLOSE(grey[0].to(kFloat32), 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2], 1e-5);
  CHECK_ERROR(data::read_image(fixture_path("files/heights.tif"), {.channels = 3}), "channels must be 0");
  CHECK_ERROR(data::read_image(fixture_path("files/heights.tif"), {.as_uint8 = true}), "no fixed range");
}

TEST_CASE("a cut image is refused in silence, unless all of its pixels are there") {
  const TempFolder folder;
  const std::string path = folder / "cut";
  const std::string printed = printed_by([&] {
    for (const Kind& kind : image_kinds()) {
      if (kind.channels != 0) continue;
      const std::string whole = read_file(kind.path);
      for (size_t length = whole.size() % 5; length < whole.size(); length += 5) {
        INFO(kind.path, " cut at ", length);
        write_file(path, whole.substr(0, length));
        Tensor image;
        if (!missing_error([&] { image = data::read_image(path); }, {path}).empty())
          CHECK_SAME(image, kind.expected);
      }
    }
  });
  CHECK(printed == "");
}

TEST_CASE("a JPEG's harmless quirks are accepted, and a hole in its pixels is not") {
  const TempFolder folder;
  const auto read = [&](const std::string& bytes) {
    write_file(folder / "a.jpg", bytes);
    return data::read_image(folder / "a.jpg");
  };
  const std::string good = read_file(fixture_path("files/colour.jpg"));
  const size_t tables = good.find("\xFF\xC4");
  const size_t scan = good.find("\xFF\xDA");
  const Tensor expected = read(good);
  CHECK_SAME(read(good.substr(0, tables) + good.substr(scan)), expected);  // A webcam leaves out the tables.
  CHECK_SAME(read(good.substr(0, scan) + "junk" + good.substr(scan) + "trailer"), expected);
  CHECK_SAME(read(good.substr(0, good.size() - 2)), expected);
  CHECK_SAME(read("\xFF\xD8\xFF\xE1\0\x10"s + "Exif\0\0MM\0*\xFF\xFF\xFF\xFF"s + good.substr(2)), expected);
  CHECK_ERROR(read(good.substr(0, scan + 40) + "\xFF\xD9"), "damaged");

  const std::string progressive = read_file(fixture_path("files/progressive.jpg"));
  const size_t last_scan = progressive.rfind("\xFF\xDA");
  CHECK_ERROR(read(progressive.substr(0, last_scan)), "cut short");
  const size_t first_scan = progressive.find("\xFF\xDA");
  std::string endless = progressive.substr(0, first_scan);
  for (int i = 0; i < 600; ++i)
    endless += progressive.substr(first_scan, progressive.find("\xFF\xC4", first_scan) - first_scan);
  CHECK_ERROR(read(endless + "\xFF\xD9"), "more than 500 scans");
}

TEST_CASE("an image that is too large is refused before it takes memory") {
  for (const Kind& kind : image_kinds()) {
    CHECK_ERROR(data::read_image(kind.path, {.max_pixels = 5}), "max_pixels is 5");
  }
  const TempFolder folder;
  std::string screen = read_file(fixture_path("files/indices.gif"));
  write_file(folder / "a.gif", screen.replace(6, 4, "\xFF\xFF\xFF\xFF"));
  std::string tiles = read_file(fixture_path("files/deep.tif"));
  write_file(folder / "a.tif", tiles.replace(tiles.find("\1\x42\0\4\0\0\0\1"s) + 8, 4, "\1\0\0\0"s));
  reset_peak_memory_stats();
  CHECK_ERROR(data::read_image(folder / "a.gif"), "65535 by 65535");
  CHECK_ERROR(data::read_image(folder / "a.tif"), "blocks of 16777216 by 16");
  CHECK(memory_stats().peak_bytes - memory_stats().live_bytes < 10'000);
}

TEST_SUITE_END();

}  // namespace tenon::test
