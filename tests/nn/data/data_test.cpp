#include <algorithm>

#include "checks.h"
#include "digits.h"

namespace tenon::test {
namespace {

std::vector<double> epoch_of(data::Loader& loader) {
  std::vector<double> seen;
  for (const auto& batch : loader) std::ranges::copy(values_of(batch[0]), std::back_inserter(seen));
  return seen;
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("a loader deals aligned batches in memory of their own") {
  const Tensor rows = arange(10);
  data::Loader loader({rows, rows.unsqueeze(1) * 2}, {.batch_size = 4, .shuffle = true});
  std::vector<int64_t> sizes;
  for (const auto& batch : loader) {
    CHECK_SAME(batch[1], batch[0].unsqueeze(1) * 2);
    sizes.push_back(batch[0].zero_().size(0));
  }
  CHECK(sizes == std::vector<int64_t>{4, 4, 2});
  CHECK(loader.size() == 3);
  data::Loader dropping({rows}, {.batch_size = 4, .drop_last = true});
  CHECK(epoch_of(dropping) == values_of(arange(8)));
  CHECK_ERROR(data::Loader({rows, arange(9)}), "Loader:", "[10]", "[9]");
  CHECK_ERROR(data::Loader({rows}, {.batch_size = 0}), "Loader:", "got 0");
}

TEST_CASE("each epoch is a new permutation that the seed alone fixes") {
  const auto make = [] {
    manual_seed(4);
    return data::Loader({arange(50)}, {.batch_size = 7, .shuffle = true});
  };
  data::Loader loader = make();
  const std::vector<double> first = epoch_of(loader);
  const std::vector<double> second = epoch_of(loader);
  CHECK(first != second);
  CHECK(std::ranges::is_permutation(first, values_of(arange(50))));

  data::Loader again = make();
  ++again.begin();
  randn({3});
  CHECK(epoch_of(again) == second);
}

TEST_CASE("the first loop after a load finishes the interrupted epoch") {
  const auto make = [](uint64_t seed) {
    return data::Loader({arange(10)}, {.batch_size = 3, .shuffle = true, .seed = seed});
  };
  data::Loader whole = make(1);
  const std::vector<double> first = epoch_of(whole);
  const StateDict between = whole.state_dict();
  const std::vector<double> second = epoch_of(whole);

  data::Loader interrupted = make(1);
  auto second_batch = ++interrupted.begin();
  CHECK(second_batch->size() == 1);
  data::Loader resumed = make(2);
  resumed.load_state_dict(interrupted.state_dict());
  CHECK(epoch_of(resumed) == std::vector<double>(first.begin() + 6, first.end()));
  CHECK(epoch_of(resumed) == second);
  resumed.load_state_dict(between);
  CHECK(epoch_of(resumed) == second);
  CHECK_ERROR(data::Loader({arange(11)}).load_state_dict(between), "'rows' was 10, but is 11");
}

TEST_CASE("a loop that loads its own state is followed by a whole new epoch") {
  const auto make = [] { return data::Loader({arange(10)}, {.batch_size = 3, .shuffle = true, .seed = 1}); };
  data::Loader undisturbed = make();
  epoch_of(undisturbed);
  data::Loader loader = make();
  for (auto batch = loader.begin(); batch != loader.end(); ++batch)
    loader.load_state_dict(loader.state_dict());
  CHECK(epoch_of(loader) == epoch_of(undisturbed));

  const data::Loader taker = std::move(loader);
  CHECK_ERROR(loader.begin(), "moved from");  // NOLINT(bugprone-use-after-move)
}

TEST_CASE("mnist reads both spellings, gzipped or not") {
  const data::LabelledImages digits = make_digits(5);
  for (const std::string separator : {"-", "."}) {
    for (const bool gzipped : {false, true}) {
      const TempFolder folder;
      const auto write = gzipped ? write_gzipped : write_file;
      const std::string suffix = gzipped ? "-ubyte.gz" : "-ubyte";
      write((folder / "t10k-images").append(separator).append("idx3").append(suffix),
            idx_bytes(digits.images));
      write((folder / "t10k-labels").append(separator).append("idx1").append(suffix),
            idx_bytes(digits.labels));
      const data::LabelledImages read = data::mnist(folder.path(), data::Split::Test);
      CHECK_SAME(read.images, digits.images.unsqueeze(1) / 255);
      CHECK_SAME(read.labels, digits.labels);
      CHECK(read.labels.dtype() == kInt64);
    }
  }
}

TEST_CASE("mnist is found where downloads unpack it") {
  const data::LabelledImages digits = make_digits(3);
  const auto write = [](const std::filesystem::path& path, const Tensor& values) {
    std::filesystem::create_directories(path.parent_path());
    write_file(path, idx_bytes(values));
  };
  const std::pair<const char*, const char*> layouts[] = {
      {"train-images-idx3-ubyte/train-images-idx3-ubyte", "train-labels-idx1-ubyte/train-labels.idx1-ubyte"},
      {"train-images.idx3-ubyte", "train-labels-idx1-ubyte.gz/train-labels-idx1-ubyte"},
      {"raw/train-images-idx3-ubyte", "raw/train-labels-idx1-ubyte"},
      {"MNIST/raw/train-images-idx3-ubyte", "MNIST/raw/train-labels-idx1-ubyte"}};
  for (const auto& [images, labels] : layouts) {
    const TempFolder folder;
    std::filesystem::create_directory(folder / "train-images-idx3-ubyte");
    write(folder / "FashionMNIST/raw/train-images-idx3-ubyte", make_digits(4).images);
    write(folder / "FashionMNIST/raw/train-labels-idx1-ubyte", make_digits(4).labels);
    CHECK_ERROR(data::mnist(folder.path(), data::Split::Train), "holds neither");
    write(folder / images, digits.images);
    write(folder / labels, digits.labels);
    const data::LabelledImages read = data::mnist(folder.path(), data::Split::Train);
    CHECK_SAME(read.images, digits.images.unsqueeze(1) / 255);
    CHECK_SAME(read.labels, digits.labels);
  }
}

TEST_CASE("mnist names a missing, cut, damaged or swapped file") {
  const TempFolder folder;
  const std::string image_path = folder / "train-images-idx3-ubyte";
  const std::string images = idx_bytes(make_digits(5).images);
  const std::string labels = idx_bytes(make_digits(5).labels);
  const auto read = [&] { data::mnist(folder.path(), data::Split::Train); };
  CHECK_ERROR(data::mnist(folder / "absent", data::Split::Train), "absent is not a folder");
  CHECK_ERROR(read(), "train-images-idx3-ubyte", "train-images.idx3-ubyte");

  const auto check = [&](const std::string& image_bytes, const std::string& label_bytes, const char* cause) {
    write_file(image_path, image_bytes);
    write_file(folder / "train-labels-idx1-ubyte", label_bytes);
    CHECK_ERROR(read(), folder / "train-", cause);
  };
  for (const size_t length : {0, 3, 10, 16, 3000}) check(images.substr(0, length), labels, "cut short");
  check(images + "x", labels, "too long");
  check(labels, images, "holds labels, not images");
  check(images, idx_bytes(make_digits(6).labels), "6 labels");
  check(images, idx_bytes(full({5}, 10, kUInt8)), "the label 10");
  check(idx_bytes(zeros({5, 14, 56}, kUInt8)), labels, "[14, 56]");
  check("<html>Not found</html>", labels, "not an IDX file");

  write_gzipped(image_path, images);
  std::string gzipped = read_file(image_path);
  check(gzipped.substr(0, gzipped.size() / 2), labels, "gzip data is cut short");
  gzipped[gzipped.size() - 6] ^= 1;
  check(gzipped, labels, "gzip data is damaged");
}

TEST_CASE("mnist unpacks no more than its header promises") {
  const TempFolder folder;
  write_digit_files(folder.path());
  write_gzipped(folder / "t10k-images-idx3-ubyte.gz",
                idx_bytes(make_digits(1).images) + std::string(1 << 22, '\0'));
  CHECK_ERROR(data::mnist(folder.path(), data::Split::Test), "too long", "it has more");
}

TEST_SUITE_END();

}  // namespace tenon::test
