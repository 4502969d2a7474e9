#include "digits.h"

#include <zlib.h>

#include "checks.h"

namespace tenon::test {

data::LabelledImages make_digits(int64_t count) {
  const Generator generator(count);
  const Tensor labels = randint(10, {count}, generator, kUInt8);
  const Tensor images = randint(100, {count, 28, 28}, generator, kUInt8);
  for (int64_t i = 0; i < count; ++i) images[i].narrow(0, 4 + 2 * labels[i].item<int64_t>(), 2).fill_(255);
  return {images, labels};
}

std::string idx_bytes(const Tensor& values) {
  std::string bytes = {0, 0, 8, static_cast<char>(values.dim())};
  for (const int64_t size : values.sizes()) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  for (const double value : values_of(values)) bytes += static_cast<char>(static_cast<uint8_t>(value));
  return bytes;
}

void write_gzipped(const std::string& path, const std::string& bytes) {
  gzFile file = gzopen(path.c_str(), "wb1");
  REQUIRE(file != nullptr);
  CHECK(gzwrite(file, bytes.data(), bytes.size()) == std::ssize(bytes));
  CHECK(gzclose(file) == Z_OK);
}

void write_digit_files(const std::string& folder) {
  for (const auto& [prefix, count] : {std::pair("/train", 330), std::pair("/t10k", 120)}) {
    const data::LabelledImages digits = make_digits(count);
    write_gzipped(folder + prefix + "-images-idx3-ubyte.gz", idx_bytes(digits.images));
    write_gzipped(folder + prefix + "-labels-idx1-ubyte.gz", idx_bytes(digits.labels));
  }
}

}  // namespace tenon::test
