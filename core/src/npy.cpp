// A .npy file is a magic text, a version, the length of a header, the header, and the elements. The header is
// a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "layout.h"
#include "raw_tensor.h"
#include "safetensors_header.h"

namespace tenon {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int64_t kMaxHeaderBytes = 10'000;  // NumPy's own limit
// In the order of Dtype. NumPy has no bfloat16.
constexpr std::array<std::string_view, detail::kDtypeCount> kTypeCodes = {"b1", "u1", "i1", "i2", "i4",
                                                                          "i8", "f2", "",   "f4", "f8"};

class HeaderReader {
 public:
  explicit HeaderReader(std::string_view text) : rest_(text) {}

  bool take(std::string_view token) {
    skip_spaces();
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }
  void expect(std::string_view token) { check(take(token), token); }
  void expect_end() {
    skip_spaces();
    check(rest_.empty(), "the end");
  }

  std::string_view text() {
    const char quote = take("\"") ? '"' : (expect("'"), '\'');
    const size_t end = rest_.find(quote);
    check(end != std::string_view::npos, "a closing quote");
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
  }

  bool boolean() { return take("True") || (expect("False"), false); }

  DimVector sizes() {
    DimVector sizes;
    expect("(");
    while (!take(")")) {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), size);
      check(error == std::errc(), "a size");
      TENON_CHECK(std::ssize(sizes) < detail::kMaxFileRank, "it has more than {} dimensions",
                  detail::kMaxFileRank);
      sizes.push_back(size);
      rest_.remove_prefix(end - rest_.begin());
      take("L");  // as Python 2 wrote
      check(take(",") || rest_.starts_with(")"), "a comma");
    }
    return sizes;
  }

 private:
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }
  void check(bool found, std::string_view wanted) const {
    TENON_CHECK(found, "the header is damaged: expected {} at '{}'", wanted, rest_.substr(0, 20));
  }

  std::string_view rest_;
};

struct Array {
  DimVector sizes;
  bool fortran_order = false;
  Dtype dtype = kUInt8;
  bool big_endian = false;
  bool widens = false;  // it is unsigned, and `dtype` is the signed type of that width
};

void read_type(std::string_view descr, Array& array) {
  TENON_CHECK(descr.size() == 3 && descr.find_first_of("<>|=") == 0, "Tenon has no dtype '{}'", descr);
  std::string code(descr.substr(1));
  array.big_endian = descr[0] == '>';
  array.widens = code == "u2" || code == "u4";
  if (array.widens) code[0] = 'i';
  const auto* known = std::ranges::find(kTypeCodes, code);
  TENON_CHECK(known != kTypeCodes.end(), "Tenon has no dtype '{}'", descr);
  array.dtype = static_cast<Dtype>(known - kTypeCodes.begin());
}

Array parse_header(std::string_view text) {
  HeaderReader reader(text);
  Array array;
  std::vector<std::string_view> missing = {"descr", "fortran_order", "shape"};
  reader.expect("{");
  while (!reader.take("}")) {
    const std::string_view key = reader.text();
    TENON_CHECK(std::erase(missing, key) == 1, "the header is damaged: '{}' is unexpected", key);
    reader.expect(":");
    if (key == "descr") {
      TENON_CHECK(!reader.take("["), "it holds records; save each field as an array of its own");
      read_type(reader.text(), array);
    } else if (key == "shape") {
      array.sizes = reader.sizes();
    } else {
      array.fortran_order = reader.boolean();
    }
    reader.take(",");
  }
  reader.expect_end();
  TENON_CHECK(missing.empty(), "the header is damaged: '{}' is missing", missing[0]);
  return array;
}

void swap_bytes(const Tensor& values) {
  char* const bytes = detail::host_bytes(values);
  const int64_t width = values.element_size();
  for (int64_t at = 0; at < values.nbytes(); at += width) std::reverse(bytes + at, bytes + at + width);
}

template <class Unsigned, class Wide>
Tensor widened(const Tensor& values) {
  Tensor wide = detail::allocate_strided(values.sizes(), values.strides(), dtype_of<Wide>);
  std::copy_n(static_cast<const Unsigned*>(values.data_ptr()), values.numel(), wide.data_ptr<Wide>());
  return wide;
}

Tensor read_elements(const detail::InputFile& file, int64_t offset, const Array& array) {
  const int64_t needed = detail::checked_numel(array.sizes) * element_size(array.dtype);
  const int64_t present = file.size_bytes() - offset;
  TENON_CHECK(needed == present, "the file is {}: {} of shape {} takes {} bytes, and there are {}",
              needed > present ? "cut short" : "too long", array.dtype, array.sizes, needed, present);
  DimVector innermost_first;
  for (int64_t d = 0; d < std::ssize(array.sizes); ++d) {
    innermost_first.push_back(array.fortran_order ? d : std::ssize(array.sizes) - 1 - d);
  }
  Tensor values = detail::allocate_strided(
      array.sizes, detail::strides_in_order(array.sizes, innermost_first), array.dtype);
  file.read(offset, values.data_ptr(), needed);
  if (array.big_endian) swap_bytes(values);
  detail::normalise_bools(values);
  if (!array.widens) return values;
  return array.dtype == kInt16 ? widened<uint16_t, int32_t>(values) : widened<uint32_t, int64_t>(values);
}

}  // namespace

Tensor load_npy(const std::string& path) try {
  const detail::InputFile file(path);
  const std::string start = file.read_up_to(0, 12);
  TENON_CHECK(!start.starts_with("PK\3\4"), "this is a zip archive, as .npz is; unzip it first");
  TENON_CHECK(start.starts_with(kMagic.substr(0, start.size())), "this is not a .npy file");
  TENON_CHECK(start.size() == 12, "the file is cut short, at {} bytes", start.size());
  const auto version = static_cast<uint8_t>(start[6]);
  TENON_CHECK(version >= 1 && version <= 3, "it has format version {}, and Tenon reads 1 to 3", version);
  const int64_t length_bytes = version == 1 ? 2 : 4;
  int64_t length = 0;
  std::memcpy(&length, &start[8], length_bytes);
  TENON_CHECK(length <= kMaxHeaderBytes, "its header has {} bytes, and the limit is {}", length,
              kMaxHeaderBytes);
  const std::string header = file.read_up_to(8 + length_bytes, length);
  TENON_CHECK(std::ssize(header) == length, "the file is cut short: it has {} of the header's {} bytes",
              header.size(), length);
  return read_elements(file, 8 + length_bytes + length, parse_header(header));
} catch (...) {
  detail::rethrow_in("load_npy: " + path);
}

void save_npy(const Tensor& tensor, const std::string& path) try {
  TENON_CHECK(tensor.dtype() != kBFloat16, "NumPy has no bfloat16; convert the tensor to float32");
  TENON_CHECK(tensor.dim() <= detail::kMaxFileRank, "the tensor has {} dimensions, and the limit is {}",
              tensor.dim(), detail::kMaxFileRank);
  const Tensor values = detail::contiguous_on_host(tensor, tensor.dtype());
  const std::string sizes = to_string(values.sizes());
  std::string header =
      detail::message("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                      {values.element_size() == 1 ? "|" : "<", kTypeCodes[static_cast<int>(values.dtype())],
                       sizes.substr(1, sizes.size() - 2), values.dim() == 1 ? "," : ""});
  // The elements start at a multiple of 64 bytes, after a newline.
  const int64_t before = std::ssize(kMagic) + 4;
  header.resize(detail::round_up(before + std::ssize(header) + 1, 64) - before, ' ');
  header.back() = '\n';
  const std::array<uint16_t, 2> version_and_length = {1, static_cast<uint16_t>(header.size())};

  detail::AtomicOutputFile file(path);
  file.write(kMagic);
  file.write(version_and_length.data(), sizeof version_and_length);
  file.write(header);
  file.write(values.data_ptr(), values.nbytes());
  file.commit();
} catch (...) {
  detail::rethrow_in("save_npy: " + path);
}

}  // namespace tenon
