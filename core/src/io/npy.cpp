// A .npy file is a magic text, a version, the length of a header, the header, and the elements. The header is
// a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
// A .npz file is a zip archive of .npy files.

#include "npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"
#include "file.h"

namespace tenon {
namespace detail {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int64_t kMaxHeaderBytes = 10'000;  // NumPy's own limit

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
      TENON_CHECK(std::ssize(sizes) < kMaxFileRank, "the array has more than {} dimensions", kMaxFileRank);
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

NumpyArray parse_header(std::string_view text) {
  HeaderReader reader(text);
  NumpyArray array;
  std::vector<std::string_view> missing = {"descr", "fortran_order", "shape"};
  reader.expect("{");
  while (!reader.take("}")) {
    const std::string_view key = reader.text();
    TENON_CHECK(std::erase(missing, key) == 1, "the header is damaged: '{}' is unexpected", key);
    reader.expect(":");
    if (key == "descr") {
      TENON_CHECK(!reader.take("["),
                  "the file holds records (a NumPy structured array), which Tenon cannot read; save each "
                  "field as an array of its own");
      array.descr = reader.text();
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

StoredTensor read_npy_header(std::string name, const std::shared_ptr<const ByteSource>& file) {
  const std::string start = file->read_up_to(0, 12);
  TENON_CHECK(!is_zip(start),
              "this is a zip archive, such as a .npz file, and not a .npy file; use load to read it");
  TENON_CHECK(start.starts_with(kMagic.substr(0, start.size())), "this is not a .npy file");
  TENON_CHECK(start.size() == 12, "the file is cut short, at {} bytes", start.size());
  const auto version = static_cast<uint8_t>(start[6]);
  TENON_CHECK(version >= 1 && version <= 3,
              "the file has .npy format version {}, but Tenon reads only versions 1 to 3", version);
  const int64_t length_bytes = version == 1 ? 2 : 4;
  int64_t length = 0;
  std::memcpy(&length, &start[8], length_bytes);
  TENON_CHECK(length <= kMaxHeaderBytes, "the header has {} bytes, but the limit is {}", length,
              kMaxHeaderBytes);
  const std::string header = file->read_up_to(8 + length_bytes, length);
  TENON_CHECK(std::ssize(header) == length, "the file is cut short: it has {} of the header's {} bytes",
              header.size(), length);
  const NumpyArray array = parse_header(header);
  auto elements = std::make_shared<StoredElements>(array.elements(file, 8 + length_bytes + length));
  return {std::move(name), std::move(elements), array.sizes, array.strides()};
}

}  // namespace

const StoredType& NumpyArray::type() const {
  const bool has_order = descr.find_first_of("<>|=") == 0;
  const StoredType* found = has_order ? find_stored_type(&StoredType::numpy, descr.substr(1)) : nullptr;
  TENON_CHECK(found, "Tenon has no dtype '{}'", descr.substr(0, 100));
  return *found;
}

DimVector NumpyArray::strides() const {
  DimVector innermost_first;
  for (int64_t d = 0; d < std::ssize(sizes); ++d) {
    innermost_first.push_back(fortran_order ? d : std::ssize(sizes) - 1 - d);
  }
  return strides_in_order(sizes, innermost_first);
}

StoredElements NumpyArray::elements(std::shared_ptr<const ByteSource> source, int64_t begin) const {
  const int64_t count = checked_numel(sizes);
  const int64_t needed = count * type().size_bytes;
  const int64_t present = source->size_bytes() - begin;
  TENON_CHECK(needed == present,
              "the file is {}: {} of shape {} takes {} bytes, but the file has {} bytes of data",
              needed > present ? "cut short" : "too long", type().torch, sizes, needed, present);
  return {std::move(source), begin, count, &type(), descr[0] == '>'};
}

FileContents read_npz(const std::vector<ZipMember>& members) {
  constexpr std::string_view kExtension = ".npy";
  FileContents contents;
  for (const auto& [name, bytes] : members) {
    // A Mac's archiver adds these twins.
    if (name.starts_with("__MACOSX/")) continue;
    TENON_CHECK(name.ends_with(kExtension),
                "this zip archive is neither NumPy's .npz nor a file of torch.save: it holds '{}'", name);
    try {
      contents.tensors.push_back(read_npy_header(name.substr(0, name.size() - kExtension.size()), bytes));
    } catch (...) {
      rethrow_in(name);
    }
  }
  return contents;
}

}  // namespace detail

Tensor load_npy(const std::string& path) try {
  const detail::StoredTensor array = detail::read_npy_header("", std::make_shared<detail::InputFile>(path));
  return detail::alias(array.elements->read(0, array.elements->count), array.sizes, array.strides, 0);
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
                      {values.element_size() == 1 ? "|" : "<", detail::stored_type_of(values.dtype()).numpy,
                       sizes.substr(1, sizes.size() - 2), values.dim() == 1 ? "," : ""});
  // The elements start at a multiple of 64 bytes, after a newline.
  const int64_t before = std::ssize(detail::kMagic) + 4;
  header.resize(detail::round_up(before + std::ssize(header) + 1, 64) - before, ' ');
  header.back() = '\n';
  const std::array<uint16_t, 2> version_and_length = {1, static_cast<uint16_t>(header.size())};

  detail::AtomicOutputFile file(path);
  file.write(detail::kMagic);
  file.write(version_and_length.data(), sizeof version_and_length);
  file.write(header);
  file.write(values.data_ptr(), values.nbytes());
  file.commit();
} catch (...) {
  detail::rethrow_in("save_npy: " + path);
}

}  // namespace tenon
