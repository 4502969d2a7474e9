// An IDX file is two zero bytes, a type (8 for uint8), the number of dimensions, each size as a big-endian
// 32-bit number, and then the elements.

#include "tenon/data/mnist.h"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <memory>

#include "tenon/ops.h"

namespace tenon::data {
namespace {

constexpr int64_t kSide = 28;
constexpr int64_t kClasses = 10;

std::vector<std::string> spellings(const std::string& stem, int rank) {
  std::vector<std::string> names;
  for (const char* suffix : {"", ".gz"}) {
    for (const char* separator : {"-", "."}) {
      names.push_back(detail::message("/{}{}idx{}-ubyte{}", {stem, separator, rank, suffix}));
    }
  }
  return names;
}

// Empty if there is none. Some programs unpack an archive into a folder that has the archive's name.
std::string look_for(const std::string& folder, const std::string& stem, int rank) {
  const std::vector<std::string> names = spellings(stem, rank);
  std::vector<std::string> parents = {folder};
  for (const std::string& name : names) parents.push_back(folder + name);
  for (const std::string& parent : parents) {
    for (const std::string& name : names) {
      if (std::error_code unreadable; std::filesystem::is_regular_file(parent + name, unreadable))
        return parent + name;
    }
  }
  return "";
}

std::string find_file(const std::string& folder, const std::string& stem, int rank) {
  std::string path = look_for(folder, stem, rank);
  TENON_CHECK(!path.empty(), "{0} holds neither {1}-idx{2}-ubyte nor {1}.idx{2}-ubyte, with or without .gz",
              folder, stem, rank);
  return path;
}

// torchvision keeps the files in MNIST/raw. Its other sets have the same names, so theirs are not searched.
std::string folder_with(const std::string& root, const std::string& images) {
  for (const char* inside : {"", "/raw", "/MNIST/raw", "/MNIST", "/mnist"}) {
    if (!look_for(root + inside, images, 3).empty()) return root + inside;
  }
  return root;
}

// Reads on until `bytes` has `size` of them, or the file ends. A header may promise far more than is there,
// so memory is taken piece by piece.
void read_up_to(gzFile file, std::vector<uint8_t>& bytes, int64_t size) {
  constexpr int64_t kPiece = 1 << 20;
  for (bool ended = false; !ended && std::ssize(bytes) < size;) {
    const int64_t done = std::ssize(bytes);
    const int64_t wanted = std::min(kPiece, size - done);
    bytes.resize(done + wanted);
    const int count = gzread(file, bytes.data() + done, static_cast<unsigned>(wanted));
    bytes.resize(done + std::max(count, 0));
    ended = count < wanted;
  }
  int status = Z_OK;
  gzerror(file, &status);
  TENON_CHECK(status != Z_ERRNO, "cannot read the file: {}", std::strerror(errno));
  TENON_CHECK(status == Z_OK, "its gzip data is {}", status == Z_BUF_ERROR ? "cut short" : "damaged");
}

const char* contents_of(int64_t rank) { return rank == 1 ? "labels" : "images"; }

// [N, item...] as `dtype`.
Tensor read_idx(const std::string& path, IntArrayRef item, Dtype dtype) try {
  // zlib passes a file that is not gzipped through as it is.
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  TENON_CHECK(file, "cannot open the file: {}", std::strerror(errno));
  const int64_t rank = 1 + std::ssize(item);
  const int64_t header_bytes = 4 + 4 * rank;
  std::vector<uint8_t> bytes;
  read_up_to(file.get(), bytes, header_bytes);
  TENON_CHECK(bytes.size() >= 4, "the file is cut short, at {} bytes", bytes.size());
  TENON_CHECK(bytes[0] == 0 && bytes[1] == 0 && bytes[2] == 8 && (bytes[3] == 1 || bytes[3] == 3),
              "the file is not an IDX file of images or labels");
  TENON_CHECK(bytes[3] == rank, "the file holds {}, not {}; were two files swapped?", contents_of(bytes[3]),
              contents_of(rank));
  TENON_CHECK(std::ssize(bytes) >= header_bytes, "the file is cut short, at {} bytes", bytes.size());
  DimVector sizes(rank, 0);
  for (int64_t i = 4; i < header_bytes; ++i) sizes[i / 4 - 1] = sizes[i / 4 - 1] << 8 | bytes[i];
  TENON_CHECK(IntArrayRef(sizes).slice(1) == item,
              "the images in the file have shape {}, but must have shape {}", IntArrayRef(sizes).slice(1),
              item);
  const int64_t expected = header_bytes + sizes[0] * (item.empty() ? 1 : kSide * kSide);
  // Asking for one byte more shows a file that is too long, and takes zlib through its checksum.
  read_up_to(file.get(), bytes, expected + 1);
  TENON_CHECK(std::ssize(bytes) >= expected, "the file is cut short: {} {} take {} bytes, but it has {}",
              sizes[0], contents_of(rank), expected, bytes.size());
  TENON_CHECK(std::ssize(bytes) == expected, "the file is too long: {} {} take {} bytes, but it has more",
              sizes[0], contents_of(rank), expected);
  TENON_CHECK(sizes[0] > 0, "the file holds no {}", contents_of(rank));
  return from_blob(bytes.data() + header_bytes, sizes, kUInt8).to(dtype);
} catch (...) {
  detail::rethrow_in(path);
}

}  // namespace

LabelledImages mnist(const std::string& folder, Split split) try {
  std::error_code unreadable;
  TENON_CHECK(std::filesystem::is_directory(folder, unreadable), "{} is not a folder", folder);
  const std::string prefix = split == Split::Train ? "train" : "t10k";
  const std::string inner = folder_with(folder, prefix + "-images");
  const std::string image_path = find_file(inner, prefix + "-images", 3);
  const std::string label_path = find_file(inner, prefix + "-labels", 1);
  const Tensor images = read_idx(image_path, {kSide, kSide}, kFloat32);
  const Tensor labels = read_idx(label_path, {}, kInt64);
  TENON_CHECK(images.size(0) == labels.size(0),
              "{} has {} images, but {} has {} labels; were two files swapped?", image_path, images.size(0),
              label_path, labels.size(0));
  const auto largest = labels.max().item<int64_t>();
  TENON_CHECK(largest < kClasses, "{}: the file has the label {}, but there are only {} classes", label_path,
              largest, kClasses);
  return {images.div_(255).unsqueeze(1).detach(), labels};
} catch (...) {
  detail::rethrow_in("mnist");
}

}  // namespace tenon::data
