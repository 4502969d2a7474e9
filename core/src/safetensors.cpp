// A safetensors file is a 64-bit little-endian length, a JSON header of that length, and then the tensors'
// row-major bytes, without gaps.

#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>

#include "file.h"
#include "layout.h"
#include "raw_tensor.h"
#include "tenon/state_dict.h"

namespace tenon {
namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little);

constexpr int64_t kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit
constexpr const char* kMetadataKey = "__metadata__";
// In the order of Dtype.
constexpr std::array<std::string_view, detail::kDtypeCount> kDtypeNames = {
    "BOOL", "U8", "I8", "I16", "I32", "I64", "F16", "BF16", "F32", "F64"};

struct Entry {
  std::string name;
  Dtype dtype;
  std::vector<int64_t> sizes;
  int64_t begin;  // bytes from the end of the header
  int64_t end;
};

std::vector<int64_t> counts_in(const Json& list) {
  TENON_CHECK(list.is_array() && std::ranges::all_of(list, &Json::is_number_unsigned),
              "its shape and offsets must be lists of whole numbers that are not negative");
  return list.get<std::vector<int64_t>>();
}

Entry parse_entry(const std::string& name, const Json& fields) try {
  const auto& dtype_name = fields.at("dtype").get_ref<const std::string&>();
  const auto* known = std::ranges::find(kDtypeNames, dtype_name);
  TENON_CHECK(known != kDtypeNames.end(), "Tenon has no dtype {}", dtype_name);
  const auto dtype = static_cast<Dtype>(known - kDtypeNames.begin());
  const std::vector<int64_t> sizes = counts_in(fields.at("shape"));
  const std::vector<int64_t> range = counts_in(fields.at("data_offsets"));
  const int64_t size_bytes = detail::checked_numel(sizes) * element_size(dtype);
  TENON_CHECK(range.size() == 2 && range[0] >= 0 && range[1] >= range[0] && range[1] - range[0] == size_bytes,
              "{} of shape {} takes {} bytes, but its offsets are {}", dtype, IntArrayRef(sizes), size_bytes,
              IntArrayRef(range));
  return {name, dtype, sizes, range[0], range[1]};
} catch (...) {
  detail::rethrow_in(detail::message("tensor '{}'", {name}));
}

// The entries in the order of their bytes, all checked before any is read.
std::vector<Entry> parse_header(const std::string& text, int64_t data_bytes) {
  std::vector<Entry> entries;
  try {
    const Json header = Json::parse(text);
    for (const auto& [name, fields] : header.get_ref<const Json::object_t&>()) {
      if (name != kMetadataKey) entries.push_back(parse_entry(name, fields));
    }
  } catch (const Json::exception& error) {
    TENON_FAIL("the header is damaged: {}", error.what());
  }
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::tie(entry.begin, entry.end, entry.name); });
  int64_t covered = 0;
  for (const Entry& entry : entries) {
    TENON_CHECK(entry.begin == covered, "tensor '{}' starts at byte {}, but the one before ends at {}",
                entry.name, entry.begin, covered);
    covered = entry.end;
  }
  TENON_CHECK(covered == data_bytes,
              "the file is {}: the header describes {} bytes of data, and there are {}",
              covered > data_bytes ? "cut short" : "too long", covered, data_bytes);
  return entries;
}

std::string header_text(const std::vector<const StateDict::value_type*>& entries) {
  // Hugging Face's loaders ask for this mark.
  Json header = {{kMetadataKey, {{"format", "pt"}}}};
  int64_t offset = 0;
  for (const auto* entry : entries) {
    const auto& [name, tensor] = *entry;
    header[name] = {{"dtype", kDtypeNames[static_cast<int>(tensor.dtype())]},
                    {"shape", tensor.sizes().vec()},
                    {"data_offsets", {offset, offset + tensor.nbytes()}}};
    offset += tensor.nbytes();
  }
  try {
    std::string text = header.dump();
    text.resize(detail::round_up(std::ssize(text), 8), ' ');
    return text;
  } catch (const Json::exception& error) {
    TENON_FAIL("a tensor's name is not UTF-8: {}", error.what());
  }
}

}  // namespace

void save(const StateDict& state, const std::string& path) try {
  std::vector<const StateDict::value_type*> entries;
  for (const auto& entry : state) {
    TENON_CHECK(entry.second.defined(), "tensor '{}' is undefined", entry.first);
    TENON_CHECK(entry.first != kMetadataKey, "the format reserves the name '{}'", entry.first);
  }
  // Wide elements first leaves every tensor aligned, for readers that map the file.
  for (const int64_t width : {8, 4, 2, 1}) {
    for (const auto& entry : state) {
      if (entry.second.element_size() == width) entries.push_back(&entry);
    }
  }

  const std::string header = header_text(entries);
  const int64_t header_bytes = std::ssize(header);
  detail::AtomicOutputFile file(path);
  file.write(&header_bytes, kLengthBytes);
  file.write(header.data(), header_bytes);
  for (const auto* entry : entries) {
    const Tensor values = detail::contiguous_on_host(entry->second, entry->second.dtype());
    file.write(values.data_ptr(), values.nbytes());
  }
  file.commit();
} catch (...) {
  detail::rethrow_in("save: " + path);
}

StateDict load(const std::string& path) try {
  const detail::InputFile file(path);
  const int64_t room = file.size_bytes() - kLengthBytes;
  TENON_CHECK(room > 0, "{} bytes are too few for a safetensors file", file.size_bytes());
  uint64_t header_bytes = 0;
  file.read(0, &header_bytes, kLengthBytes);
  TENON_CHECK(header_bytes <= kMaxHeaderBytes, "this is not a safetensors file");
  std::string header(header_bytes, '\0');
  TENON_CHECK(std::ssize(header) <= room, "the file is cut short: it has {} of the header's {} bytes", room,
              header_bytes);
  file.read(kLengthBytes, header.data(), std::ssize(header));

  StateDict state;
  for (const Entry& entry : parse_header(header, room - std::ssize(header))) {
    const Tensor tensor = detail::allocate(entry.sizes, entry.dtype);
    auto* bytes = static_cast<uint8_t*>(tensor.data_ptr());
    file.read(kLengthBytes + std::ssize(header) + entry.begin, bytes, tensor.nbytes());
    // A C++ bool must be exactly 0 or 1.
    if (entry.dtype == kBool) {
      std::transform(bytes, bytes + tensor.numel(), bytes, [](uint8_t b) { return b != 0; });
    }
    state[entry.name] = tensor;
  }
  return state;
} catch (...) {
  detail::rethrow_in("load: " + path);
}

}  // namespace tenon
