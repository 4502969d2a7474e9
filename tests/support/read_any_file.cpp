#include "read_any_file.h"

#include <tenon/tenon.h>

#include <cstdio>
#include <fstream>

#include "core/src/io/stored_tensor.h"
#include "core/src/tensor/layout.h"

namespace tenon::test {
namespace {

// On ext4, truncating a file instead would wait for the disk, and slow the fuzzer down severalfold.
void write_anew(const std::string& path, const std::string& bytes) {
  std::remove(path.c_str());
  std::ofstream(path, std::ios::binary) << bytes;
}

template <class Read>
bool accepts(const std::string& bytes, const std::string& path, const Read& read) {
  write_anew(path, bytes);
  try {
    read(path);
    return true;
  } catch (const Error&) {
    return false;
  }
}

// In one piece as `load` does, and then as `load_into` does.
void read_tensors(const std::string& path) {
  load(path);
  const detail::FileContents files = detail::open_tensor_files(path);
  int64_t elements_left = 100'000;  // A small file may repeat its elements without limit.
  for (const detail::StoredTensor& stored : files.tensors) {
    elements_left -= detail::checked_numel(stored.sizes) + stored.elements->count + 1000;
    if (elements_left < 0) break;
    stored.elements->verify();
    stored.read_into(stored.read());
  }
}

}  // namespace

bool read_any_file(const std::string& bytes, const std::string& folder) {
  // The length picks the options, so that the fuzzer reaches every conversion.
  const auto read_pixels = [&](const std::string& path) {
    data::read_image(
        path, {.channels = std::ssize(bytes) % 5, .max_pixels = 100'000, .as_uint8 = bytes.size() % 2 == 1});
  };
  const auto read_checkpoint = [](const std::string& path) { load_checkpoint(path, {}); };
  const auto read_digits = [&](const std::string& /*path*/) {
    write_anew(folder + "/t10k-labels-idx1-ubyte", std::string("\0\0\10\1\0\0\0\1\7", 9));
    data::mnist(folder, data::Split::Test);
  };
  bool accepted = accepts(bytes, folder + "/shard", read_tensors);
  accepted |= accepts(bytes, folder + "/shard", read_checkpoint);
  accepted |= accepts(bytes, folder + "/image", read_pixels);
  accepted |= accepts(bytes, folder + "/array", [](const std::string& path) { load_npy(path).contiguous(); });
  accepted |= accepts(bytes, folder + "/t10k-images-idx3-ubyte", read_digits);
  write_anew(folder + "/shard", std::string("\x37\0\0\0\0\0\0\0", 8) +
                                    R"({"w":{"dtype":"U8","shape":[0],"data_offsets":[0,0]}}  )");
  return accepts(bytes, folder + "/model.index.json", read_tensors) || accepted;
}

}  // namespace tenon::test
